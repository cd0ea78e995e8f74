verbena_module(tools)

add_executable(verbena doctor.cpp env_format.cpp environment.cpp inject.cpp ls.cpp main.cpp
                       preflight.cpp processes.cpp run.cpp stat.cpp subcommand.cpp sysfs.cpp)
target_link_libraries(verbena PRIVATE verbena::tools verbena::abi verbena::control verbena::sysfs
                                      CLI11::CLI11)
# Most of the code comes from two large header-only libraries, which are slow to optimize.
target_compile_options(verbena PRIVATE -Og)
if(VERBENA_SANITIZE)
  target_compile_options(verbena PRIVATE -O0 ${unfuzzed_options})
endif()
set_target_properties(verbena PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

add_executable(verbena-transfer transfer.cpp)
target_link_libraries(verbena-transfer PRIVATE PkgConfig::ibverbs)
set_target_properties(verbena-transfer PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib/verbena")

install(TARGETS verbena DESTINATION bin COMPONENT verbena)
install(TARGETS verbena-transfer DESTINATION lib/verbena COMPONENT verbena)
install(FILES verbena.1 DESTINATION share/man/man1 COMPONENT verbena)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME verbena
        COMPONENT verbena)
