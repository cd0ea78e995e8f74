verbena_module(base SOURCES light_mutex.cpp USES verbena::pool fmt::fmt)
