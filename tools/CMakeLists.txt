verbena_module(tools)

add_executable(verbena environment.cpp inject.cpp main.cpp preflight.cpp)
target_link_libraries(verbena PRIVATE verbena::tools verbena::engine CLI11::CLI11)
target_compile_definitions(verbena PRIVATE VERBENA_VERSION="${PROJECT_VERSION}")
set_target_properties(verbena PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
