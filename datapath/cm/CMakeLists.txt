# The CM does no I/O and reads no clock, so it does not use verbena::os. Its caller passes in
# messages and the time, and gets back messages and events.
verbena_module(cm SOURCES agent.cpp connection.cpp exchange.cpp lookup.cpp USES verbena::wire)
