verbena_module(shim)

# Every child process inherits LD_PRELOAD, including shells and compilers. So the shim must depend
# on nothing but libc, even in a sanitized build.
verbena_plugin(verbena-shim EXPORTS exports.map
               SOURCES descriptors.cpp files.cpp folders.cpp fortified.cpp heap.cpp mappings.cpp
                       places.cpp process.cpp sockets.cpp status.cpp symbols.cpp waits.cpp walks.cpp
               USES verbena::shim Threads::Threads ${CMAKE_DL_LIBS} COMPONENT verbena)
# The shim includes two headers from datapath/os, but does not link that module.
target_include_directories(verbena-shim PRIVATE "${PROJECT_BINARY_DIR}/modules/os")
target_compile_options(verbena-shim PRIVATE -O2 -fno-exceptions -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(verbena-shim PRIVATE -fno-sanitize=all)
