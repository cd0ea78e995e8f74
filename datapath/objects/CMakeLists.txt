verbena_module(objects SOURCES cq.cpp mr.cpp qp.cpp qp_attributes.cpp work_queue.cpp
               USES verbena::pool verbena::wire)
# The objects speak the verbs API's own structs and enums, but call nothing in libibverbs.
target_include_directories(verbena_objects SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
