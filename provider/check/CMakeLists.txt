verbena_module(check
  SOURCES checker.cpp object_table.cpp request_rules.cpp requests.cpp stack_trace.cpp
  USES verbena::process)
# libbacktrace ships with GCC. Its header is in GCC's own include directory, which other compilers
# do not search.
if(VERBENA_PORTABLE)
  file(GLOB gcc_folder "${portable_libraries}/usr/lib/gcc/*/*")
  set(compiler_headers "${gcc_folder}/include")
  target_link_libraries(verbena_check PUBLIC "${gcc_folder}/libbacktrace.a")
else()
  execute_process(COMMAND g++ -print-file-name=include
                  OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_libraries(verbena_check PUBLIC backtrace)
endif()
target_compile_options(verbena_check PRIVATE -idirafter${compiler_headers})
