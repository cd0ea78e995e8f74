# The pool can be configured as a project of its own, and then needs only Boost's headers.
cmake_minimum_required(VERSION 3.25)
project(verbena_pool VERSION 0.1.0 LANGUAGES CXX)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(Threads REQUIRED)
include(CMakePackageConfigHelpers)

add_library(verbena_pool INTERFACE)
add_library(verbena::pool ALIAS verbena_pool)
target_link_libraries(verbena_pool INTERFACE Boost::headers Threads::Threads)
target_compile_features(verbena_pool INTERFACE cxx_std_20)
set_target_properties(verbena_pool PROPERTIES EXPORT_NAME pool)

# As with the other modules, the include root holds only a symbolic link to this folder.
set(root "${CMAKE_BINARY_DIR}/modules/pool")
file(MAKE_DIRECTORY "${root}")
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/pool" SYMBOLIC)
target_include_directories(verbena_pool INTERFACE
                           "$<BUILD_INTERFACE:${root}>" $<INSTALL_INTERFACE:include/verbena>)

set(package share/cmake/verbena_pool)
write_basic_package_version_file(verbena_pool-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)
install(FILES handle.hpp key_table.hpp pool.hpp ref.hpp ref_cache.hpp slot.hpp sync.hpp
        DESTINATION include/verbena/pool COMPONENT pool)
install(FILES verbena_pool-config.cmake "${PROJECT_BINARY_DIR}/verbena_pool-config-version.cmake"
        DESTINATION ${package} COMPONENT pool)
install(TARGETS verbena_pool EXPORT targets)
install(EXPORT targets NAMESPACE verbena:: DESTINATION ${package} COMPONENT pool)
