include(CMakeFindDependencyMacro)
find_dependency(Boost 1.74 CONFIG)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/targets.cmake")
