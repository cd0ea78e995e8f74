add_executable(simulate bulk.cpp end.cpp host.cpp judgement.cpp main.cpp model.cpp network.cpp
                        run.cpp transport.cpp)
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

if(TARGET verbena::lessons)  # The explorer's threads do not go with a sanitizer.
  add_executable(simulate_progress main.cpp progress/link.cpp progress/process.cpp
                                   progress/scenario.cpp)
  target_include_directories(simulate_progress PRIVATE ..)
  target_link_libraries(simulate_progress PRIVATE verbena::lessons)
  target_compile_options(simulate_progress PRIVATE -Og)
  set_target_properties(simulate_progress PROPERTIES RUNTIME_OUTPUT_DIRECTORY .)
  add_dependencies(simulate simulate_progress)
  add_test(NAME progress_simulation COMMAND simulate_progress ${seeds})
endif()
