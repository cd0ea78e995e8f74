verbena_module(port
  SOURCES addressing.cpp host.cpp port.cpp port_monitor.cpp
  USES verbena::config verbena::objects PkgConfig::nl_route)
