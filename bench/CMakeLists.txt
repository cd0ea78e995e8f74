find_package(benchmark REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_executable(microbench EXCLUDE_FROM_ALL microbench.cpp)
target_link_libraries(microbench PRIVATE benchmark::benchmark_main test_support verbena::objects)
add_executable(scale EXCLUDE_FROM_ALL scale.cpp)
target_link_libraries(scale PRIVATE test_support)
add_custom_target(benchmarks DEPENDS product microbench scale puppet)
