#pragma once

#include <cstdint>

#include "os/fd.hpp"
#include "os/thread.hpp"

namespace verbena::dpdk {

bool is_link_up(std::uint16_t port);

// Keeps DPDK's interrupt thread and our bursts apart.
//
// When a memif peer leaves, that thread unmaps the rings, even while a burst is reading them. It
// takes no lock and calls no hook first. But it runs its callbacks one at a time, so we give it one
// that is always due, and there it sleeps with `mutex` released. At all other times it holds it.
class InterruptGate {
 public:
  // Returns once the gate is in force. It stays so for the life of the process.
  static void install(os::FairTryMutex& mutex, std::uint16_t port);

 private:
  InterruptGate(os::FairTryMutex& mutex, std::uint16_t port) : mutex_{mutex}, port_{port} {}

  void rest();

  os::FairTryMutex& mutex_;
  const std::uint16_t port_;
  os::EventFd always_due_;
  std::atomic<bool> in_force_{false};
};

}  // namespace verbena::dpdk
