add_executable(simulate bulk.cpp end.cpp host.cpp judgement.cpp main.cpp model.cpp network.cpp
                        run.cpp)
target_include_directories(simulate PRIVATE ..)
target_link_libraries(simulate PRIVATE verbena::cm verbena::transport)
target_compile_options(simulate PRIVATE -Og)
set_target_properties(simulate PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)

set(seeds 1000)
if(VERBENA_SANITIZE)
  set(seeds 200)
endif()
add_test(NAME simulation COMMAND simulate ${seeds})
# So that a sanitizer's report ends in the seed.
set_tests_properties(simulation PROPERTIES ENVIRONMENT
                     "ASAN_OPTIONS=abort_on_error=1;UBSAN_OPTIONS=abort_on_error=1")
