verbena_module(verbs)

# libibverbs adds "-rdmav34.so" to each name in RDMAV_DRIVERS.
verbena_plugin(verbena-rdmav34 EXPORTS exports.map
  SOURCES channel.cpp context.cpp cq_cursor.cpp cq_ops.cpp datagram_ops.cpp device_ops.cpp
          dm_ops.cpp domain_ops.cpp driver.cpp mr_ops.cpp mw_ops.cpp qp_ops.cpp shells.cpp
          shim_hooks.cpp srq_ops.cpp wr_batch.cpp
  USES verbena::verbs verbena::abi verbena::check verbena::rdma_cm verbena::sysfs)
target_compile_definitions(verbena-rdmav34 PRIVATE VERBENA_VERSION="${PROJECT_VERSION}")
target_compile_options(verbena-rdmav34 PRIVATE ${lto_options})
