verbena_module(mappings SOURCES mapping_watch.cpp span_set.cpp
               USES verbena::shim verbena::memory verbena::os)
