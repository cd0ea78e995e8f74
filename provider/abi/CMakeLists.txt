verbena_module(abi SOURCES ops_table.cpp release.cpp
               USES verbena::base PkgConfig::ibverbs ${CMAKE_DL_LIBS})
target_compile_definitions(verbena_abi PRIVATE VERBENA_IBVERBS_VERSION="${ibverbs_VERSION}")
