verbena_module(check SOURCES checker.cpp object_table.cpp requests.cpp stack_trace.cpp
               USES verbena::process backtrace)
# libbacktrace ships with GCC. Its header is in GCC's own include directory, which other compilers
# do not search.
execute_process(COMMAND g++ -print-file-name=include
                OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
target_compile_options(verbena_check PRIVATE -idirafter${compiler_headers})
