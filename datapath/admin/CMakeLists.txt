verbena_module(admin
  SOURCES error_log.cpp event_injector.cpp inventory.cpp resources.cpp totals.cpp
  USES verbena::control verbena::device)
