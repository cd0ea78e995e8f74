# The toolchain for the tarball, whose programs need only glibc 2.28 and libibverbs' own libraries.
# It uses what get-toolchain.sh has put into the folder VERBENA_TOOLCHAIN.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES VERBENA_ARCH VERBENA_TOOLCHAIN)
set(VERBENA_PORTABLE ON)
set(portable_libraries "${VERBENA_TOOLCHAIN}/libraries")

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${VERBENA_ARCH})
set(CMAKE_LIBRARY_ARCHITECTURE ${VERBENA_ARCH}-linux-gnu)
set(CMAKE_CXX_COMPILER "${VERBENA_TOOLCHAIN}/tools/bin/${VERBENA_ARCH}-conda-linux-gnu-g++")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${portable_libraries}/usr/include"
    "${portable_libraries}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}")

set(CMAKE_FIND_ROOT_PATH "${portable_libraries}")
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${portable_libraries}")
set(ENV{PKG_CONFIG_LIBDIR} "${portable_libraries}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pkgconfig")

set(CMAKE_INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib/verbena")

# GCC 14 sees overflows in fmt 9 that are not there.
set(CMAKE_CXX_FLAGS_INIT "-Wno-array-bounds -Wno-stringop-overflow")

# A program may bring any C++ runtime, so ours is linked in and stays private. Debian's libraries
# need a newer glibc than the one here, but the tarball runs with the user's own.
foreach(kind EXE MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT
      "-static-libstdc++ -static-libgcc -Wl,--as-needed,--gc-sections,--allow-shlib-undefined")
endforeach()
