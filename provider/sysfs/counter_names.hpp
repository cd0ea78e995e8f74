#pragma once

#include <string_view>
#include <vector>

#include "base/counters.hpp"

// The counters under the names that Linux gives them.

namespace verbena::provider::sysfs {

struct NamedCounter {
  std::string_view name;
  std::uint64_t value = 0;
};
using NamedCounters = std::vector<NamedCounter>;

// For hw_counters/ and `rdma statistic`: all that rxe has, and all that `verbena stat` shows.
NamedCounters hw_counters(const DeviceCounters& counters);
// For counters/: those that InfiniBand defines for every port.
NamedCounters port_counters(const DeviceCounters& counters);
// For a folder such as cm_tx_msgs/.
NamedCounters cm_counters(const CmCounters::ByType& counters);

}  // namespace verbena::provider::sysfs
