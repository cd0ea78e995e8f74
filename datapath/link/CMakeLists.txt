verbena_module(link
  SOURCES capture/capture_file.cpp capture/tap.cpp dpdk/claim.cpp dpdk/loader.cpp
          ether/ether_link.cpp ether/identity.cpp ether/neighbourhood.cpp ether/outbox.cpp
          fault/faulty_link.cpp fault/gauntlet.cpp
          shm/notice_board.cpp shm/outbound.cpp shm/peer.cpp shm/peer_table.cpp shm/port_table.cpp
          shm/registry.cpp shm/registry_file.cpp shm/rendezvous.cpp shm/ring.cpp shm/shm_link.cpp
          shm/store_policy.cpp
          udp/gsi_socket.cpp udp/id_filter.cpp udp/seat.cpp udp/sockets.cpp udp/steering.cpp
          udp/udp_link.cpp udp/udp_receiver.cpp udp/udp_sender.cpp
  USES verbena::os verbena::wire ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(verbena_link PRIVATE -mprfchw)  # Or a prefetch for writing only reads.
endif()

if(VERBENA_DPDK)
  pkg_check_modules(dpdk REQUIRED IMPORTED_TARGET libdpdk)
  verbena_plugin(verbena-dpdk EXPORTS dpdk/exports.map COMPONENT dpdk
    SOURCES dpdk/driver.cpp dpdk/eal.cpp dpdk/ethdev.cpp dpdk/hugepages.cpp dpdk/interrupt_gate.cpp
            dpdk/module.cpp
    USES verbena::link PkgConfig::dpdk)
  target_compile_definitions(verbena-dpdk PRIVATE ALLOW_EXPERIMENTAL_API)
endif()
