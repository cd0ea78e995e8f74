verbena_module(check SOURCES checker.cpp object_table.cpp requests.cpp trace.cpp
               USES verbena::process backtrace)
# libbacktrace comes with GCC, and so its header lies where other compilers do not look.
execute_process(COMMAND g++ -print-file-name=include
                OUTPUT_VARIABLE compiler_headers OUTPUT_STRIP_TRAILING_WHITESPACE)
target_compile_options(verbena_check PRIVATE -idirafter${compiler_headers})
