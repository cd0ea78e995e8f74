verbena_module(engine SOURCES engine.cpp USES verbena::admin)
