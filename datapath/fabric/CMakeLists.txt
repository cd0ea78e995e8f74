verbena_module(fabric
  SOURCES home.cpp outsiders.cpp port_table.cpp record_table.cpp registry.cpp registry_file.cpp
  USES verbena::os verbena::wire)
