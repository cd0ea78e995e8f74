# verbena_module(NAME [SOURCES file...] [USES target...])
#
# Makes the current folder a library whose headers are included as "NAME/file.hpp". Each module has
# an include root of its own that holds only a link to its folder, so including a module that is
# not listed under USES fails the build.
function(verbena_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "SOURCES;USES")
  set(root "${PROJECT_BINARY_DIR}/modules/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${name}" SYMBOLIC)
  if(module_SOURCES)
    add_library(verbena_${name} STATIC ${module_SOURCES})
    target_compile_options(verbena_${name} PRIVATE ${lto_options})
    set(scope PUBLIC)
  else()
    add_library(verbena_${name} INTERFACE)
    set(scope INTERFACE)
  endif()
  add_library(verbena::${name} ALIAS verbena_${name})
  target_include_directories(verbena_${name} ${scope} "${root}")
  target_link_libraries(verbena_${name} ${scope} ${module_USES})
endfunction()

# verbena_plugin(NAME EXPORTS map SOURCES file... [USES target...] COMPONENT package)
#
# A library that is loaded into users' processes. It exports only what its version script lists, and
# is never unloaded, since threads and hooks point into it. Binding a symbol on first use would
# take kilobytes of the caller's stack.
function(verbena_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 plugin "" "EXPORTS;COMPONENT" "SOURCES;USES")
  set(exports "${CMAKE_CURRENT_SOURCE_DIR}/${plugin_EXPORTS}")
  add_library(${name} MODULE ${plugin_SOURCES})
  target_link_libraries(${name} PRIVATE ${plugin_USES})
  target_link_options(${name} PRIVATE "-Wl,--version-script=${exports}"
                      LINKER:--as-needed,--no-undefined,-z,nodelete,-z,now)
  set_target_properties(${name} PROPERTIES LINK_DEPENDS "${exports}"
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/verbena")
  install(TARGETS ${name} DESTINATION lib/verbena COMPONENT ${plugin_COMPONENT})
endfunction()
