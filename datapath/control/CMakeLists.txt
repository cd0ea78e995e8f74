verbena_module(control
  SOURCES control.cpp counter_report.cpp inject_request.cpp query.cpp
  USES verbena::fabric nlohmann_json::nlohmann_json)
