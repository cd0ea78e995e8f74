# No verbena::os here either: messages and the time come in, and messages and events go out.
verbena_module(cm SOURCES agent.cpp connection.cpp exchange.cpp lookup.cpp USES verbena::wire)
