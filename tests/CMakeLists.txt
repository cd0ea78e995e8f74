find_package(GTest REQUIRED)
include(GoogleTest)
find_library(pcap pcap REQUIRED)
pkg_check_modules(rdmacm REQUIRED IMPORTED_TARGET librdmacm)

add_subdirectory(fuzz)
add_compile_options(${unfuzzed_options})

add_library(test_support STATIC support/cm.cpp support/verbs.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC verbena::base PkgConfig::ibverbs PkgConfig::rdmacm)

# verbena_tests(FOLDER [LIBRARY...]) makes one program of all the tests below FOLDER.
function(verbena_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support GTest::gmock_main ${ARGN})
  target_compile_options(${folder}_tests PRIVATE -O0)
endfunction()

verbena_tests(unit verbena::abi verbena::engine verbena::mappings ${pcap})
target_compile_definitions(unit_tests PRIVATE
                           VERBENA_CAPTURES="${CMAKE_CURRENT_SOURCE_DIR}/captures")

if(VERBENA_PORTABLE)  # Only the unit tests are built for another processor.
  # Debian's gtest needs Debian's glibc, with which these tests run.
  target_link_libraries(unit_tests PRIVATE
                        "${VERBENA_TOOLCHAIN}/root/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libc.so.6")
  return()
endif()
find_package(rapidcheck REQUIRED)

# The system tests take a copy of this folder.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

foreach(program bounds bytecheck cm_peer datagram_echo flush_peer habits mistakes port_report
                puppet trace_samples)
  add_executable(${program} programs/${program}.cpp)
  target_link_libraries(${program} PRIVATE test_support verbena::os)
  target_compile_options(${program} PRIVATE -O1)
endforeach()

target_link_libraries(bounds PRIVATE verbena::config verbena::objects)

add_library(small_buffers MODULE programs/small_buffers.cpp)
set_target_properties(small_buffers PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# The checker shows lines, so this has full debug information.
add_executable(misuse programs/misuse.cpp)
target_link_libraries(misuse PRIVATE test_support)
target_compile_options(misuse PRIVATE -O0 -g -Wno-dangling-gsl)

# As a user's program would be: instrumented, beside our libraries that are not.
if(NOT VERBENA_SANITIZE)
  foreach(sanitizer address thread)
    set(program threads_with_${sanitizer}_sanitizer)
    add_executable(${program} programs/threads.cpp)
    target_link_libraries(${program} PRIVATE test_support)
    target_compile_options(${program} PRIVATE -fsanitize=${sanitizer} -O0)
    target_link_options(${program} PRIVATE -fsanitize=${sanitizer})
  endforeach()
endif()

if(NOT VERBENA_SANITIZE STREQUAL thread)  # It has one thread.
  add_subdirectory(simulation)
endif()

# Open MPI is large, so only `./dev test` and `./dev lint` install it.
pkg_check_modules(mpi IMPORTED_TARGET ompi-c)
if(mpi_FOUND)
  add_executable(mpi_check programs/mpi_check.cpp)
  target_link_libraries(mpi_check PRIVATE PkgConfig::mpi)
  target_compile_definitions(mpi_check PRIVATE OMPI_SKIP_MPICXX)
endif()

verbena_tests(verbs rapidcheck)
# ibv_reg_mr is a macro that mixes two enums.
target_compile_options(verbs_tests PRIVATE -Wno-deprecated-enum-enum-conversion)
set(programs verbs_tests)
if(NOT VERBENA_SANITIZE)  # The injector replaces functions that a sanitizer replaces too.
  verbena_tests(failure verbena::injector verbena::link)
  list(APPEND programs failure_tests)
  add_executable(ping_pong programs/ping_pong.cpp)
  target_link_libraries(ping_pong PRIVATE test_support verbena::injector verbena::os)
  target_compile_options(ping_pong PRIVATE -O1)
endif()
foreach(program ${programs})
  add_dependencies(${program} product)
  set_target_properties(${program} PROPERTIES
                        CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/bin/verbena;run;--")
endforeach()
list(APPEND programs unit_tests)

if(TARGET verbena::explorer)
  verbena_tests(explorer verbena::explorer)
  list(APPEND programs explorer_tests)
endif()
foreach(program ${programs})
  if(NOT program STREQUAL verbs_tests)
    set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  endif()
  # tests/system and tests/compat run those that are left out.
  gtest_discover_tests(${program} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       TEST_FILTER "-AtTheLimit.*:UnderFaults.*:InfiniBand.*:Since??.*"
                       PROPERTIES TIMEOUT 300 ENVIRONMENT "RC_PARAMS=seed=1 max_success=300")
endforeach()
