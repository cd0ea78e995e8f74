#include "fabric/outsiders.hpp"

#include <fmt/format.h>

#include <fstream>
#include <set>

#include "os/log.hpp"
#include "os/uncancellable.hpp"

namespace verbena::fabric {
namespace {

constinit os::Once explanation;

// Returns the labels of the processes that are not in this fabric.
std::set<std::string> labels_of_outsiders(const Registry& registry) {
  std::set<std::string> names;
  std::ifstream sockets{"/proc/thread-self/net/unix"};
  for (std::string line; std::getline(sockets, line);)
    if (const std::size_t at = line.find(" @verbena-query/"); at != std::string::npos)
      names.insert(line.substr(at + 2));
  for (const Record& record : registry.record_table().read())
    if (record.kind == Record::Kind::query_socket)
      names.erase(query_socket_name(registry.home(), process_of(record.endpoint)));

  std::set<std::string> labels;
  for (const std::string& name : names)
    labels.insert(name.substr(name.find('/', name.find('/') + 1) + 1));
  labels.erase("");  // A DPDK port is a host of its own.
  return labels;
}

// Anyone can name a socket, so no part of a label is printed but a number.
std::string difference(const Home& home, const std::string& label) {
  const auto user_in = [](const std::string& one) { return one.substr(0, one.find('/')); };
  const std::string user = user_in(label);
  if (label == home.label)
    return home.is_shared() ? "with another --fabric-dir" : "with another /dev/shm";
  if (user == user_in(home.label)) return "with another --fabric";
  if (user == "shared") return "with a --fabric-dir";
  if (home.is_shared()) return "without --fabric-dir";
  return fmt::format("as user {}", std::strtoul(user.c_str(), nullptr, 10));
}

// `missing` completes the sentence "no process of this fabric ...". `alone` is the advice for when
// no other fabric runs, or null to say nothing then.
void explain(const Registry& registry, const char* missing, std::uint32_t number,
             const char* alone) noexcept try {
  if (explanation.is_over() || registry.home().name.empty()) return;
  const os::Uncancellable uncancellable;
  std::set<std::string> causes;
  for (const std::string& label : labels_of_outsiders(registry))
    causes.insert(difference(registry.home(), label));
  if ((causes.empty() && !alone) || !explanation.take()) return;

  const std::string start =
      "no process of this fabric " + fmt::format(fmt::runtime(missing), number);
  if (causes.empty())
    return os::log(fmt::format("{}; {}, or pass --netdev IF if it is in another network namespace",
                               start, alone));
  const bool is_name_only = causes == std::set<std::string>{"with another --fabric"};
  os::log(fmt::format("{}, but verbena also runs here {}; give both ends the same {}", start,
                      fmt::join(causes, ", and "),
                      is_name_only ? "--fabric NAME" : "--fabric-dir FOLDER"));
} catch (const std::exception& error) {
  os::log(error.what());
}

}  // namespace

std::string query_socket_name(const Home& home, ProcessId id) {
  return fmt::format("verbena-query/{:016x}/{}", static_cast<std::uint64_t>(id), home.label);
}

void explain_missing_qp(const Registry& registry, wire::Qpn qpn) noexcept {
  explain(registry, "has QP {:#x}", static_cast<std::uint32_t>(qpn),
          "check that the peer is still running");
}

void explain_missing_datagram_qp(const Registry& registry, wire::Qpn qpn) noexcept {
  explain(registry, "has QP {:#x}", static_cast<std::uint32_t>(qpn), nullptr);
}

void explain_missing_listener(const Registry& registry, std::uint16_t port) noexcept {
  explain(registry, "listens on port {}", port, "start the server");
}

}  // namespace verbena::fabric
