# Listed in dependency order: each folder uses only the folders listed before it.
add_subdirectory(abi)
add_subdirectory(shim)
add_subdirectory(mappings)
add_subdirectory(process)
add_subdirectory(check)
add_subdirectory(rdma_cm)
add_subdirectory(sysfs)
add_subdirectory(verbs)
