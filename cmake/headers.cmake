# The target `headers` compiles each header alone. A unity build would hide a missing #include.
set(patterns pool datapath provider tools lab tests)
list(TRANSFORM patterns APPEND "/*.hpp")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ${patterns})
list(FILTER headers EXCLUDE REGEX "^tests/fuzz/")  # These need a header that only Clang has.

add_library(headers OBJECT EXCLUDE_FROM_ALL)
foreach(header ${headers})
  set(source "${PROJECT_BINARY_DIR}/header_checks/${header}.cpp")
  file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"${PROJECT_SOURCE_DIR}/${header}\"\n")
  target_sources(headers PRIVATE "${source}")
  if(header MATCHES "^(lab/lessons|tests/simulation/progress)/")
    set_source_files_properties("${source}" PROPERTIES
                                COMPILE_DEFINITIONS VERBENA_SYNC_HEADER="explorer/engine_sync.hpp")
  endif()
endforeach()
target_include_directories(headers PRIVATE . datapath provider lab tests)
target_include_directories(headers SYSTEM PRIVATE ${dpdk_INCLUDE_DIRS} ${nl_route_INCLUDE_DIRS})
target_compile_options(headers PRIVATE -O0 -g0 -w ${dpdk_CFLAGS_OTHER})
set_target_properties(headers PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
