verbena_module(shim)

# Shells and compilers inherit the shim, so it needs nothing but libc, even in a sanitized build.
verbena_plugin(verbena-shim EXPORTS exports.map
               SOURCES descriptors.cpp heap.cpp mappings.cpp paths.cpp process.cpp waits.cpp
               USES verbena::shim COMPONENT verbena)
# It takes one header from os, and links none of it.
target_include_directories(verbena-shim PRIVATE "${PROJECT_BINARY_DIR}/modules/os")
target_compile_options(verbena-shim PRIVATE -fno-exceptions -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(verbena-shim PRIVATE -fno-sanitize=all)
