verbena_module(progress
  SOURCES event_waiter.cpp lane.cpp lanes.cpp lease.cpp linux_platform.cpp poller.cpp
          progress_thread.cpp
  USES verbena::dispatch)
