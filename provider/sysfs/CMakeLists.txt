verbena_module(sysfs SOURCES attributes.cpp tree.cpp USES verbena::process)
target_compile_definitions(verbena_sysfs PRIVATE VERBENA_VERSION="${PROJECT_VERSION}")
