find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET libpcap)

# GoogleTest's headers take longer to compile than most test files.
set(CMAKE_UNITY_BUILD ON)

add_library(test_support STATIC support/verbs.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC verbena::base PkgConfig::ibverbs)

foreach(program bytecheck datagram_echo port_report)
  add_executable(${program} programs/${program}.cpp)
  target_link_libraries(${program} PRIVATE test_support verbena::os)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endforeach()

# verbena_tests(FOLDER [LIBRARY...]) makes one program of all the tests below FOLDER.
function(verbena_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE test_support GTest::gmock_main ${ARGN})
  target_compile_options(${folder}_tests PRIVATE -O0)
endfunction()

verbena_tests(unit verbena::abi verbena::engine PkgConfig::pcap)
target_compile_definitions(unit_tests PRIVATE
                           VERBENA_CAPTURES="${CMAKE_CURRENT_SOURCE_DIR}/captures")

verbena_tests(verbs rapidcheck)
add_dependencies(verbs_tests product)
set_target_properties(verbs_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
                      CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/bin/verbena;run;--")

# tests/system runs the AtTheLimit tests.
foreach(program unit_tests verbs_tests)
  gtest_discover_tests(${program} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       TEST_FILTER "-AtTheLimit.*"
                       PROPERTIES TIMEOUT 300 ENVIRONMENT "RC_PARAMS=seed=1 max_success=300")
endforeach()
