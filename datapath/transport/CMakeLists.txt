# No verbena::os here: the transport makes no system call and reads no clock.
verbena_module(transport
  SOURCES completer.cpp executor.cpp lossy_path.cpp message.cpp receive_backlog.cpp
          reliable_tasks.cpp reorder_buffer.cpp replies.cpp requester.cpp responder.cpp
          scatter_list.cpp scheduler.cpp short_messages.cpp tasks.cpp unreliable_requester.cpp
          unreliable_responder.cpp work_request.cpp
  USES verbena::objects)
