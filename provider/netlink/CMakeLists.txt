verbena_module(netlink SOURCES message.cpp nldev.cpp resources.cpp socket.cpp
               USES verbena::process)
