verbena_module(control
  SOURCES control.cpp counter_report.cpp inject_request.cpp
  USES verbena::os verbena::wire nlohmann_json::nlohmann_json)
