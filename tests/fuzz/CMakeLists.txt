# Only a Clang build with -fsanitize=fuzzer-no-link can link this. The others know it for the lint.
add_executable(fuzz EXCLUDE_FROM_ALL cm_messages.cpp commands.cpp main.cpp packets.cpp
               shared_memory.cpp transport.cpp ${PROJECT_SOURCE_DIR}/provider/verbs/channel.cpp)
target_include_directories(fuzz PRIVATE ..)
target_link_libraries(fuzz PRIVATE verbena::rdma_cm verbena::verbs)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
set_target_properties(fuzz PROPERTIES ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY .)

if(VERBENA_SANITIZE MATCHES fuzzer)
  set_target_properties(fuzz PROPERTIES EXCLUDE_FROM_ALL OFF)
  foreach(target packets transport cm_messages commands shared_memory)
    add_test(NAME fuzz_${target} COMMAND fuzz --target=${target} -seed=1 -runs=2000 -len_control=0
                                              -max_len=512 -close_fd_mask=2)
  endforeach()
endif()
