# It does not use verbena::os: the transport makes no system call and reads no clock.
verbena_module(transport
  SOURCES changed_buffers.cpp message.cpp qp_tasks.cpp
          rc/completer.cpp rc/rc_responder.cpp rc/rc_tasks.cpp
          rc/reorder_buffer.cpp rc/requester.cpp rc/responder_resources.cpp rc/short_messages.cpp
          responder.cpp scheduler.cpp unreliable/lossy_path.cpp unreliable/receive_backlog.cpp
          unreliable/unreliable_requester.cpp unreliable/unreliable_responder.cpp
          unreliable/unreliable_tasks.cpp work_request.cpp
  USES verbena::objects)
