verbena_module(abi SOURCES driver.cpp ops_table.cpp release.cpp USES verbena::base ${CMAKE_DL_LIBS})
target_include_directories(verbena_abi SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
