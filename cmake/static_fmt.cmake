# Debian has fmt only as a shared library, which needs the system's libstdc++. So the tarball keeps
# one copy of each function from fmt's headers. If every file used the header-only form, the data
# path's [[gnu::flatten]] would inline all of fmt.
file(CONFIGURE OUTPUT fmt.cpp CONTENT "#include <fmt/format.h>\n")
add_library(static_fmt STATIC "${PROJECT_BINARY_DIR}/fmt.cpp")
target_compile_definitions(static_fmt PRIVATE FMT_HEADER_ONLY)
target_compile_options(static_fmt PRIVATE -O1 -fkeep-inline-functions -ffunction-sections -w)
add_library(fmt::fmt ALIAS static_fmt)
