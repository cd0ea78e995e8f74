#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/counters.hpp"
#include "os/fd.hpp"
#include "wire/headers.hpp"

namespace verbena {

// The counters of all lanes together.
struct CounterReport {
  static os::Fd open(const std::filesystem::path& file);
  std::string to_json() const;
  // Writes one line of JSON in one call, so that processes can share a file.
  void append_to(const os::Fd& file) const;

  std::map<std::string_view, LinkCounters> links{{"shm", {}}, {"udp", {}}, {"dpdk", {}}};
  TransportCounters transport;
  std::uint64_t failed_verbs = 0;                      // By --fault.
  std::optional<std::map<wire::Qpn, QpCounters>> qps;  // Only for `verbena stat`.
};

}  // namespace verbena
