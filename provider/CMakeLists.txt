add_subdirectory(abi)
add_subdirectory(shim)
add_subdirectory(verbs)
