#pragma once

#include <array>

#include "base/limits.hpp"
#include "os/thread.hpp"

namespace verbena::dpdk {

// Keeps the bursts of all lanes away from a port while it is changed. Each lane holds only its own
// part during a burst, so lanes never wait for each other.
class PortLock {
 public:
  os::FairTryMutex& for_lane(unsigned lane) { return parts_[lane].mutex; }
  // For reading the port's state, which disturbs no burst.
  os::FairTryMutex& for_queries() { return parts_.back().mutex; }

  void lock() {
    for (Part& part : parts_) part.mutex.lock();
  }
  void unlock() {
    for (Part& part : parts_) part.mutex.unlock();
  }

 private:
  struct alignas(64) Part {
    os::FairTryMutex mutex;
  };
  std::array<Part, lane_count + 1> parts_;
};

}  // namespace verbena::dpdk
