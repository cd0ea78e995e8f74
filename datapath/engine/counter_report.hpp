#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "base/counters.hpp"
#include "os/fd.hpp"

namespace verbena {

// The counters of all lanes together.
struct CounterReport {
  static os::Fd open(const std::filesystem::path& file);
  // Writes one line of JSON in one call, so that processes can share a file.
  void append_to(const os::Fd& file) const;

  std::map<std::string_view, LinkCounters> links{{"shm", {}}, {"udp", {}}, {"dpdk", {}}};
  TransportCounters transport;
  std::uint64_t failed_verbs = 0;  // By --fault.
};

}  // namespace verbena
