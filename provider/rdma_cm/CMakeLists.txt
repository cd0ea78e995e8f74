verbena_module(rdma_cm SOURCES event.cpp event_channel.cpp id.cpp parameters.cpp real_devices.cpp
               USES verbena::process)
