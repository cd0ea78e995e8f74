cmake_minimum_required(VERSION 3.25)
project(verbena VERSION 0.1.0 LANGUAGES CXX)

option(VERBENA_DPDK "Build the DPDK link" ON)
option(VERBENA_TESTS "Build the tests and benchmarks" ON)
option(VERBENA_LTO "Optimise the provider across modules, with GCC" ON)
set(VERBENA_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Library headers take most of the time to compile or lint a file, so each folder is one unit.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 32)

# Fields that a designated initializer leaves out are zeroed, which is what verbs structs need.
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -g1)
if(VERBENA_PORTABLE)  # The tarball is stripped.
  add_compile_options(-g0)
endif()
if(VERBENA_SANITIZE)
  add_compile_options(-fsanitize=${VERBENA_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1)
  add_link_options(-fsanitize=${VERBENA_SANITIZE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # Its instrumentation makes this warning fire wrongly.
    add_compile_options(-Wno-maybe-uninitialized)
  endif()
  if(VERBENA_SANITIZE MATCHES fuzzer)  # For the code that no fuzzer runs.
    set(unfuzzed_options -fno-sanitize=fuzzer-no-link)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)  # The plugins need a runtime that can be preloaded.
    execute_process(COMMAND ${CMAKE_CXX_COMPILER}
                            -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                    OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
    cmake_path(GET runtime PARENT_PATH runtime)
    add_link_options(-shared-libsan LINKER:-rpath,${runtime})
  endif()
endif()

# A packet passes through dozens of small functions in five modules, and link-time optimisation
# inlines them. That is slow, so only targets with the property LINKS_WITH_LTO get it: the provider,
# and the benchmarks that time its code. The provider's loops mostly run once, so vectorising them
# would only add code.
if(VERBENA_LTO AND NOT VERBENA_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  set(lto_options -flto=auto -ffat-lto-objects -fno-tree-vectorize -fno-plt)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)  # "rep stos" is slow to start on small structs.
    list(APPEND lto_options -mstringop-strategy=libcall)
  endif()
  add_link_options($<IF:$<BOOL:$<TARGET_PROPERTY:LINKS_WITH_LTO>>,-flto=auto,-fno-lto>)
endif()

find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
if(VERBENA_PORTABLE)
  include(cmake/static_fmt.cmake)
else()
  find_package(fmt 9 REQUIRED)
endif()
find_package(nlohmann_json 3 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ibverbs REQUIRED IMPORTED_TARGET libibverbs>=1.14.44)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(nl_route REQUIRED IMPORTED_TARGET libnl-route-3.0)

include(cmake/module.cmake)
add_subdirectory(pool)
add_subdirectory(datapath)
add_subdirectory(provider)
add_subdirectory(tools)
add_subdirectory(lab)
add_custom_target(product DEPENDS verbena verbena-transfer verbena-rdmav34 verbena-shim)
if(TARGET verbena-lab)
  add_dependencies(product verbena-lab)
endif()
if(VERBENA_DPDK)
  add_dependencies(product verbena-dpdk)
endif()

if(VERBENA_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(VERBENA_TESTS AND NOT VERBENA_PORTABLE)
  add_subdirectory(bench)
  include(cmake/headers.cmake)
endif()

install(DIRECTORY docs/ DESTINATION share/doc/verbena/docs COMPONENT verbena)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION share/doc/verbena COMPONENT verbena)
if(VERBENA_PORTABLE)
  include(cmake/tarball.cmake)
else()
  include(cmake/package.cmake)
endif()
