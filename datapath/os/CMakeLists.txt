verbena_module(os SOURCES fd.cpp log.cpp mapping.cpp output.cpp scheduling.cpp thread.cpp
                          unix_socket.cpp wait_set.cpp
               USES verbena::base Threads::Threads rt ${CMAKE_DL_LIBS})
if(NOT VERBENA_PORTABLE)  # The tarball has its own __cxa_throw, which nothing can intercept.
  target_sources(verbena_os PRIVATE throw.cpp)
endif()
