verbena_module(files SOURCES files.cpp listing.cpp walk.cpp USES verbena::rdma_cm)
