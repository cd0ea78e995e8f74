verbena_module(device
  SOURCES connection_manager.cpp connector.cpp event_queue.cpp gsi.cpp memory_verbs.cpp
          multicast.cpp qp_numbers.cpp xrc.cpp
  USES verbena::cm verbena::port verbena::progress)
