verbena_module(shim)

# Shells and compilers inherit the shim, so it needs nothing but libc, even in a sanitized build.
verbena_plugin(verbena-shim EXPORTS exports.map SOURCES descriptors.cpp paths.cpp
               USES verbena::shim)
target_compile_options(verbena-shim PRIVATE -fno-exceptions -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(verbena-shim PRIVATE -fno-sanitize=all)

# The fixed part of the device's sysfs. The provider answers for the rest. 1:3 is /dev/null.
set(class "${PROJECT_BINARY_DIR}/lib/verbena/sys/class")
file(WRITE "${class}/infiniband/verbena0/node_type" "1: CA\n")
file(WRITE "${class}/infiniband/verbena0/ports/1/pkeys/0" "0xffff\n")
file(WRITE "${class}/infiniband_verbs/abi_version" "6\n")
file(WRITE "${class}/infiniband_verbs/uverbs0/abi_version" "1\n")
file(WRITE "${class}/infiniband_verbs/uverbs0/dev" "1:3\n")
file(WRITE "${class}/infiniband_verbs/uverbs0/ibdev" "verbena0\n")
