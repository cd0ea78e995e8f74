#include <boost/container_hash/hash.hpp>

#include <string_view>

#include "base/error.hpp"
#include "link/dpdk/module.hpp"
#include "link/shm/rendezvous.hpp"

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
  }
  return claims;
}

}  // namespace verbena::dpdk
