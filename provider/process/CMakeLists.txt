verbena_module(process SOURCES last_thread.cpp process.cpp verb_faults.cpp
               USES verbena::mappings verbena::engine verbena::sysfs)
