#include <boost/algorithm/string/split.hpp>
#include <boost/container_hash/hash.hpp>

#include <string_view>

#include "base/error.hpp"
#include "link/dpdk/module.hpp"
#include "link/shm/rendezvous.hpp"
#include "os/unix_socket.hpp"

namespace verbena::dpdk {
namespace {

// Returns the values of the EAL options that name devices.
std::vector<std::string> devices_in(const std::vector<std::string>& arguments) {
  std::vector<std::string> devices;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    for (const std::string_view option : {"--vdev", "--allow", "-a"}) {
      if (!arguments[i].starts_with(option)) continue;
      const std::string rest = arguments[i].substr(option.size());
      if (rest.empty() && i + 1 < arguments.size()) devices.push_back(arguments[i + 1]);
      if (!rest.empty()) devices.push_back(rest.substr(rest.starts_with('=') ? 1 : 0));
    }
  }
  return devices;
}

// Returns the path at which this device listens, if it is a memif server whose socket is a file.
std::optional<std::string> memif_socket_file(const std::string& device) {
  std::vector<std::string> options;
  boost::split(options, device, [](char letter) { return letter == ','; });
  const auto value_of = [&](std::string_view key, const char* otherwise) -> std::string {
    for (const std::string& option : options)
      if (option.starts_with(key)) return option.substr(key.size());
    return otherwise;
  };
  const std::string role = value_of("role=", "client");
  const bool is_server = device.starts_with("net_memif") && (role == "server" || role == "master");
  if (!is_server || value_of("socket-abstract=", "yes") != "no") return std::nullopt;
  return value_of("socket=", "/run/memif.sock");
}

// A killed server leaves its socket file, and the driver cannot bind while that exists. The probe
// is a datagram socket, so that a live server sees no connection: the kernel answers EPROTOTYPE for
// a live socket, and ECONNREFUSED for a dead one.
void remove_if_dead(const std::string& path) {
  os::UnixAddress address{.size = sizeof(sockaddr_un)};
  std::error_code ignored;
  if (path.size() >= sizeof address.name.sun_path || !std::filesystem::is_socket(path, ignored))
    return;
  path.copy(address.name.sun_path, path.size());
  const os::Fd probe = os::unix_socket(SOCK_DGRAM);
  if (connect(probe.get(), address.get(), address.size) != 0 && errno == ECONNREFUSED)
    std::filesystem::remove(path, ignored);
}

}  // namespace

std::vector<os::Fd> claim_port(const Settings& settings) {
  std::vector<os::Fd> claims;
  for (const std::string& device : devices_in(settings.eal_arguments)) {
    std::size_t name = boost::hash_value(device);
    // These drivers share a kernel interface, which any number of processes can do if their IP
    // addresses differ. So the address is part of the claim.
    if (device.find("_af_packet") != std::string::npos || device.find("_pcap") != std::string::npos)
      boost::hash_combine(name, settings.address.address.bytes);
    try {  // The claim is an abstract socket name, which the kernel frees however the process ends.
      claims.push_back(shm::listen_at(fabric::ProcessId{name}));
    } catch (const Error& error) {
      if (error.code() != EADDRINUSE) throw;
      throw Error{EBUSY,
                  "--dpdk: port {:?} belongs to another process; give each process a port of its "
                  "own, or share an interface with --netdev",
                  device};
    }
    if (const auto file = memif_socket_file(device)) remove_if_dead(*file);
  }
  return claims;
}

}  // namespace verbena::dpdk
