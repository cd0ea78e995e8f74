#pragma once

#include <cstdint>
#include <functional>

#include "link/dpdk/port_lock.hpp"
#include "os/fd.hpp"

namespace verbena::dpdk {

bool is_link_up(std::uint16_t port);

// Keeps DPDK's interrupt thread from running during our receive and transmit bursts.
//
// When a memif peer disconnects, that thread unmaps the rings, even while a burst is reading them.
// It takes no lock and calls no hook first. But it runs its callbacks one at a time, so we register
// a callback that is always ready, and that sleeps with `mutex` unlocked. At all other times the
// interrupt thread holds `mutex`.
class InterruptGate {
 public:
  // Returns once the interrupt thread has taken `mutex`. The gate then stays installed for the life
  // of the process.
  static InterruptGate& install(PortLock& mutex, std::uint16_t port);

  // Has the interrupt thread call `action` about every millisecond while the link is down. Both the
  // caller and the action hold the mutex.
  void while_link_is_down(std::function<void()> action) { while_down_ = std::move(action); }

 private:
  InterruptGate(PortLock& mutex, std::uint16_t port) : mutex_{mutex}, port_{port} {}

  void sleep_unlocked();

  PortLock& mutex_;
  const std::uint16_t port_;
  os::EventFd always_due_;
  std::function<void()> while_down_;
  std::atomic<bool> in_force_{false};
};

}  // namespace verbena::dpdk
