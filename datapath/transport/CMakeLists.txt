# No verbena::os here: the transport makes no system call and reads no clock.
verbena_module(transport
  SOURCES completer.cpp early_requests.cpp executor.cpp lossy_path.cpp message.cpp
          reliable_tasks.cpp replies.cpp requester.cpp responder.cpp scatter_list.cpp scheduler.cpp
          short_messages.cpp tasks.cpp unreliable_requester.cpp unreliable_responder.cpp
          work_request.cpp
  USES verbena::objects)
