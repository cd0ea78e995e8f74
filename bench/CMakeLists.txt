find_package(benchmark REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_executable(microbench EXCLUDE_FROM_ALL microbench.cpp)
target_link_libraries(microbench PRIVATE benchmark::benchmark_main test_support verbena::objects)
foreach(program line_trip request_response scale threads udp_floor)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cpp)
  target_link_libraries(${program} PRIVATE test_support verbena::os)
endforeach()
if(NOT VERBENA_SANITIZE)  # A system test runs it too.
  set_target_properties(request_response PROPERTIES EXCLUDE_FROM_ALL FALSE)
endif()
foreach(program packet_cost port_floor udp_stream_floor)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cpp)
  target_link_libraries(${program} PRIVATE test_support verbena::device)
  target_compile_options(${program} PRIVATE ${lto_options})
  set_target_properties(${program} PROPERTIES LINKS_WITH_LTO ON)
endforeach()
add_custom_target(benchmarks DEPENDS product line_trip microbench packet_cost port_floor puppet
                                     request_response scale small_buffers threads udp_floor
                                     udp_stream_floor)

pkg_check_modules(mpi IMPORTED_TARGET ompi-c)
if(mpi_FOUND)
  add_executable(all_reduce EXCLUDE_FROM_ALL all_reduce.cpp)
  target_link_libraries(all_reduce PRIVATE PkgConfig::mpi fmt::fmt)
  target_compile_definitions(all_reduce PRIVATE OMPI_SKIP_MPICXX)
  add_dependencies(benchmarks all_reduce)
endif()
