verbena_module(explorer SOURCES explorer.cpp guarded_heap.cpp run.cpp scenario.cpp sync.cpp
               USES verbena::base verbena::injector)
target_compile_options(verbena_explorer PRIVATE -O1)
