#pragma once

#include <functional>

#include "base/sync.hpp"
#include "fabric/registry.hpp"

namespace verbena {

// Keeps this process's share of the fabric's counters up to date. It adds only when someone asks,
// and at exit, so the data path does nothing for it.
class Totals {
 public:
  Totals(fabric::Registry& registry, std::function<DeviceCounters()> read)
      : registry_{registry}, read_{std::move(read)} {}

  // Adds what has been counted since the last call.
  void update();

 private:
  fabric::Registry& registry_;
  const std::function<DeviceCounters()> read_;
  Sync::Mutex mutex_;
  DeviceCounters added_;
};

}  // namespace verbena
