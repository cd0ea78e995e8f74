verbena_module(verbs)

verbena_plugin(verbena-rdmav34 EXPORTS exports.map COMPONENT verbena
  SOURCES channel.cpp context.cpp cq_cursor.cpp driver.cpp ops/cq_ops.cpp ops/datagram_ops.cpp
          ops/device_ops.cpp ops/dm_ops.cpp ops/domain_ops.cpp ops/mr_ops.cpp ops/mw_ops.cpp
          ops/qp_ops.cpp ops/srq_ops.cpp shim_hooks.cpp verbs_objects.cpp wr_batch.cpp
  USES verbena::verbs verbena::abi verbena::check verbena::files verbena::netlink)
target_compile_options(verbena-rdmav34 PRIVATE ${lto_options})
set_target_properties(verbena-rdmav34 PROPERTIES LINKS_WITH_LTO ON)

# libibverbs appends "-rdmav", its private ABI version and ".so" to each name in RDMAV_DRIVERS, so
# each supported version needs a symbolic link to the library.
foreach(abi 57 59 64 65)
  set(link "${PROJECT_BINARY_DIR}/lib/verbena/libverbena-rdmav${abi}.so")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/verbena")
  file(CREATE_LINK libverbena-rdmav34.so "${link}" SYMBOLIC)
  install(FILES "${link}" DESTINATION lib/verbena COMPONENT verbena)
endforeach()
