verbena_module(objects
  SOURCES cq.cpp names.cpp qp.cpp qp_attributes.cpp send_queue.cpp srq.cpp
  USES verbena::memory)
