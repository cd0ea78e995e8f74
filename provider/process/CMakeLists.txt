verbena_module(process SOURCES process.cpp USES verbena::shim verbena::engine)
