verbena_module(progress
  SOURCES event_waiter.cpp gsi_inbox.cpp lane.cpp lanes.cpp lease.cpp linux_platform.cpp links.cpp
          poller.cpp progress_thread.cpp router.cpp rx_dispatcher.cpp
  USES verbena::link verbena::transport)
