verbena_module(abi SOURCES driver.cpp layout.cpp library.cpp ops_table.cpp
               USES verbena::base ${CMAKE_DL_LIBS})
target_include_directories(verbena_abi SYSTEM PUBLIC ${ibverbs_INCLUDE_DIRS})
