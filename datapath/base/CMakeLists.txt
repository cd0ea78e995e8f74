verbena_module(base SOURCES futex.cpp USES verbena::pool fmt::fmt)
