# Two Debian packages, so that only those who want DPDK get its hundred libraries.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The verbena developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "RDMA for any process, with no adapter, module or root")
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL verbena)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)

set(CPACK_DEBIAN_VERBENA_PACKAGE_NAME verbena)
set(CPACK_DEBIAN_VERBENA_DESCRIPTION
    "A RoCEv2 engine that plugs into the stock libibverbs, so RDMA programs run unmodified.")
set(CPACK_DEBIAN_VERBENA_PACKAGE_DEPENDS "libibverbs1 (>= 44)")
set(CPACK_DEBIAN_VERBENA_PACKAGE_SUGGESTS "verbena-dpdk, ibverbs-utils, perftest, rdmacm-utils")

if(VERBENA_DPDK)
  list(APPEND CPACK_COMPONENTS_ALL dpdk)
  set(CPACK_DEBIAN_DPDK_PACKAGE_NAME verbena-dpdk)
  set(CPACK_DEBIAN_DPDK_DESCRIPTION "The link that sends verbena's packets through a DPDK port.")
  # The EAL loads its drivers itself. Their packages are named for DPDK's ABI, which is next year.
  string(REGEX MATCH "^[0-9]+" year "${dpdk_VERSION}")
  math(EXPR abi "${year} + 1")
  set(CPACK_DEBIAN_DPDK_PACKAGE_DEPENDS
      "verbena (= ${PROJECT_VERSION}), librte-mempool-stack${abi}, librte-net-memif${abi}")
  set(CPACK_DEBIAN_DPDK_PACKAGE_RECOMMENDS dpdk)
endif()
include(CPack)
