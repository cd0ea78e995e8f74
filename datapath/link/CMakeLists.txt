verbena_module(link
  SOURCES capture/capture_file.cpp capture/tap.cpp dpdk/claim.cpp dpdk/loader.cpp
          ether/ether_link.cpp ether/header_builder.cpp ether/identity.cpp ether/neighbour_cache.cpp
          ether/shared_nic.cpp ether/tx_queue.cpp
          fault/fault_queue.cpp fault/faulty_link.cpp shm/outbound.cpp shm/peer.cpp
          shm/peer_table.cpp shm/rendezvous.cpp shm/ring.cpp shm/shm_link.cpp shm/store_policy.cpp
          udp/gsi_socket.cpp udp/id_filter.cpp udp/reuseport_socket.cpp udp/sockets.cpp
          udp/steering.cpp udp/udp_link.cpp udp/udp_receiver.cpp udp/udp_sender.cpp
  USES verbena::fabric ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Without this flag, a prefetch for writing compiles to a prefetch for reading.
  target_compile_options(verbena_link PRIVATE -mprfchw)
endif()

if(VERBENA_DPDK)
  pkg_check_modules(dpdk REQUIRED IMPORTED_TARGET libdpdk)
  verbena_plugin(verbena-dpdk EXPORTS dpdk/exports.map COMPONENT dpdk
    SOURCES dpdk/driver.cpp dpdk/eal.cpp dpdk/ethdev.cpp dpdk/hugepages.cpp dpdk/interrupt_gate.cpp
            dpdk/module.cpp dpdk/rx_interrupt.cpp
    USES verbena::link PkgConfig::dpdk)
  target_compile_definitions(verbena-dpdk PRIVATE ALLOW_EXPERIMENTAL_API)
endif()
