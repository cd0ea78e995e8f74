add_library(test_verbs STATIC support/verbs.cpp)
target_include_directories(test_verbs PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_verbs PUBLIC PkgConfig::ibverbs)

add_executable(bytecheck programs/bytecheck.cpp)
target_link_libraries(bytecheck PRIVATE test_verbs verbena::os)
set_target_properties(bytecheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
