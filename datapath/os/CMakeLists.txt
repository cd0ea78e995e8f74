verbena_module(os SOURCES fd.cpp log.cpp mapping.cpp output.cpp scheduling.cpp thread.cpp throw.cpp
                          wait_set.cpp
               USES verbena::base Threads::Threads ${CMAKE_DL_LIBS})
