verbena_module(admin
  SOURCES error_log.cpp event_injector.cpp inventory.cpp
  USES verbena::control verbena::device)
