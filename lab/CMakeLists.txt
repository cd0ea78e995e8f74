add_subdirectory(injector)

# The explorer has its own heap, stacks and signal handler, which would conflict with a sanitizer's.
if(VERBENA_SANITIZE)
  return()
endif()
add_subdirectory(explorer)
add_subdirectory(lessons)

add_executable(verbena-lab main.cpp timeline.cpp)
target_include_directories(verbena-lab PRIVATE .)
target_link_libraries(verbena-lab PRIVATE verbena::lessons CLI11::CLI11)
target_compile_options(verbena-lab PRIVATE -O0)
set_target_properties(verbena-lab PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/verbena")
install(TARGETS verbena-lab DESTINATION lib/verbena COMPONENT verbena)
