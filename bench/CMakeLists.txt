find_package(benchmark REQUIRED)

add_executable(microbench EXCLUDE_FROM_ALL microbench.cpp)
target_link_libraries(microbench PRIVATE benchmark::benchmark_main test_support verbena::objects)
set_target_properties(microbench PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_dependencies(microbench product)
