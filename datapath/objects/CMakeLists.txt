verbena_module(objects SOURCES cq.cpp dm.cpp key_cache.cpp mr.cpp mw.cpp names.cpp qp.cpp
                               qp_attributes.cpp send_queue.cpp srq.cpp
               USES verbena::pool verbena::wire)
# The objects speak the verbs API's own structs and enums, but call nothing in libibverbs.
target_include_directories(verbena_objects SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
