# No verbena::os here: the transport makes no system call and reads no clock.
verbena_module(transport SOURCES completer.cpp message.cpp replies.cpp requester.cpp responder.cpp
                                 scatter_list.cpp scheduler.cpp tasks.cpp
               USES verbena::objects)
