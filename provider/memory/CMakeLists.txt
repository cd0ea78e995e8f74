verbena_module(memory SOURCES mapping_watch.cpp span_set.cpp
               USES verbena::shim verbena::objects verbena::os)
