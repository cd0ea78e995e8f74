verbena_module(process SOURCES process.cpp verb_faults.cpp USES verbena::shim verbena::engine)
