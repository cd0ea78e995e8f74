# The shipped sources of each module that has a lock, compiled again with the explorer's types.
set(explored_modules)
foreach(module engine admin control device progress dispatch port config link fabric transport objects
               memory os)
  get_target_property(sources verbena_${module} SOURCES)
  get_target_property(folder verbena_${module} SOURCE_DIR)
  list(TRANSFORM sources PREPEND "${folder}/")
  add_library(explored_${module} STATIC ${sources})
  target_include_directories(explored_${module} PUBLIC
                             $<TARGET_PROPERTY:verbena_process,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(explored_${module} PUBLIC
                             VERBENA_SYNC_HEADER="explorer/engine_sync.hpp")
  target_compile_options(explored_${module} PRIVATE -Og)
  target_link_libraries(explored_${module} PUBLIC verbena::explorer verbena::cm verbena::trace
                        PkgConfig::nl_route rt)
  set_target_properties(explored_${module} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Linted once.
  list(APPEND explored_modules explored_${module})
endforeach()

verbena_module(lessons
  SOURCES catalogue.cpp device.cpp explored_platform.cpp founding_twins.cpp further_twins.cpp shipped.cpp
  USES ${explored_modules} verbena::verbs)
# Unoptimised, so that the twins' mistakes stay as they are written.
target_compile_options(verbena_lessons PRIVATE -O0 -Wno-use-after-free)
