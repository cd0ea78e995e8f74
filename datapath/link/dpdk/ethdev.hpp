#pragma once

#include <rte_mbuf.h>

#include <cstdint>
#include <span>

#include "os/thread.hpp"
#include "wire/address.hpp"

namespace verbena::dpdk {

// A started DPDK port with one queue each way, and the mempool that serves both.
class Ethdev {
 public:
  explicit Ethdev(std::uint16_t port);
  Ethdev(const Ethdev&) = delete;
  ~Ethdev() { close(); }

  const wire::Mac& mac() const { return mac_; }
  // The largest IP packet that the port carries.
  std::uint32_t mtu() const { return mtu_; }

  // All of them, or none.
  [[nodiscard]] bool allocate(std::span<rte_mbuf*> mbufs);
  // Each says how many leading mbufs changed hands.
  std::size_t receive(std::span<rte_mbuf*> mbufs);
  std::size_t transmit(std::span<rte_mbuf*> mbufs);

  // Lets every multicast frame through.
  void hear_multicast();
  void close();

 private:
  void configure();
  void start();
  void connect_to_memif_server();

  const std::uint16_t port_;
  bool is_memif_ = false;
  bool is_memif_client_ = false;
  std::uint32_t mtu_ = 0;
  wire::Mac mac_{};
  rte_mempool* mempool_ = nullptr;
  os::PoliteMutex& gate_;  // Held around every use of the started port. See InterruptGate.
  bool is_open_ = true;
};

}  // namespace verbena::dpdk
