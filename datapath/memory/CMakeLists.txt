verbena_module(memory
  SOURCES dm.cpp key_cache.cpp mr.cpp mw.cpp scatter_list.cpp
  USES verbena::trace)
# The objects use the verbs API's own structs and enums, but call nothing in libibverbs.
target_include_directories(verbena_memory SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
