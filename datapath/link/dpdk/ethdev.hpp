#pragma once

#include <rte_mbuf.h>

#include <cstdint>
#include <optional>
#include <span>

#include "base/time.hpp"
#include "link/dpdk/driver.hpp"
#include "link/dpdk/interrupt_gate.hpp"
#include "link/dpdk/module.hpp"
#include "link/dpdk/rx_interrupt.hpp"
#include "link/ether/nic.hpp"

namespace verbena::dpdk {

// A started DPDK port with its receive and transmit queues, and one mempool that serves them all.
class Ethdev final : public ether::Nic {
 public:
  Ethdev(std::uint16_t port, const Settings& settings);
  ~Ethdev() override { close(); }

  const Traits& traits() const override { return traits_; }
  std::optional<bool> carrier() override;
  bool allocate(unsigned lane, std::span<ether::Frame> frames) override;
  std::size_t transmit(unsigned lane, unsigned queue,
                       std::span<const ether::Frame> frames) override;
  std::size_t receive(unsigned lane, unsigned queue, std::span<ether::Frame> frames) override;
  void release(unsigned lane, std::span<const ether::Frame> frames) override;
  int interrupt_fd() const override { return interrupt_ ? interrupt_->fd() : -1; }
  bool request_interrupt() override;
  void cancel_interrupt() override;
  void close() override;

 private:
  void make_mempool();
  bool start_with_interrupt();
  void configure(bool with_interrupt);
  void start();
  void wait_for_link();
  void wait_for_memif_server();
  void reconnect_to_memif_server();

  const std::uint16_t port_;
  const Driver driver_;
  Traits traits_{.link_name = "dpdk"};
  rte_mempool* mempool_ = nullptr;
  PortLock& gate_;  // Held around every use of the started port. See InterruptGate.
  InterruptGate* interrupt_gate_ = nullptr;  // Only memif has one.
  std::optional<RxInterrupt> interrupt_;
  Time reconnect_at_{};
  bool is_started_ = false;
  bool is_open_ = true;
};

}  // namespace verbena::dpdk
