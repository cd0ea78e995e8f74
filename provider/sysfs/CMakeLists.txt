verbena_module(sysfs SOURCES counter_names.cpp device.cpp resolve.cpp tree.cpp USES verbena::port)
target_compile_definitions(verbena_sysfs PUBLIC VERBENA_VERSION="${PROJECT_VERSION}")
