# The tarball: the installed tree, built with portable.cmake.
set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME verbena-${PROJECT_VERSION}-linux-${VERBENA_ARCH})
set(CPACK_STRIP_FILES ON)

install(FILES ${pkgcfg_lib_isal_isal} DESTINATION lib/verbena RENAME libverbena-isal.so)

# Code of these packages is in the tarball, so their copyright notices are too.
foreach(package libcli11-dev libfmt-dev libisal2 nlohmann-json3-dev valgrind)
  install(FILES "${portable_libraries}/usr/share/doc/${package}/copyright"
          DESTINATION share/doc/verbena/third-party RENAME ${package})
endforeach()
include(CPack)
