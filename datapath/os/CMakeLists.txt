verbena_module(os SOURCES fd.cpp log.cpp mapping.cpp thread.cpp wait_set.cpp
               USES verbena::base Threads::Threads)
