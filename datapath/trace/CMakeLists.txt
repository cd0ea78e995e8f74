verbena_module(trace SOURCES trace.cpp USES verbena::wire)
