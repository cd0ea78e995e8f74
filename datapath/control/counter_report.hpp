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

// The sum of all lanes' counters, as --counters and `verbena stat` report it.
struct CounterReport {
  static os::Fd open(const std::filesystem::path& file);
  std::string to_json() const;
  // Appends one line of JSON with a single write, so that several processes can share a file.
  void append_to(const os::Fd& file) const;

  std::map<std::string_view, LinkCounters> links{{"shm", {}}, {"udp", {}}, {"dpdk", {}}};
  TransportCounters transport;
  std::uint64_t failed_verbs = 0;                      // Verb calls that --fault made fail.
  std::optional<std::map<wire::Qpn, QpCounters>> qps;  // Filled in only for `verbena stat`.
};

}  // namespace verbena
