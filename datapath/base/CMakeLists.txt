verbena_module(base SOURCES crc32.cpp futex.cpp USES verbena::pool fmt::fmt PkgConfig::isal)
