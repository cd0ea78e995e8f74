# In the order of dependence: each uses only those above it.
add_subdirectory(base)
add_subdirectory(os)
add_subdirectory(wire)
add_subdirectory(objects)
add_subdirectory(transport)
add_subdirectory(cm)
add_subdirectory(link)
add_subdirectory(engine)
