verbena_module(rdma_cm SOURCES event_channel.cpp event_queue.cpp id.cpp parameters.cpp
               USES verbena::process)
