verbena_module(dispatch
  SOURCES gsi_inbox.cpp links.cpp router.cpp rx_dispatcher.cpp
  USES verbena::link verbena::transport)
