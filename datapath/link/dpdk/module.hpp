#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "link/ether/identity.hpp"
#include "link/ether/nic.hpp"
#include "os/fd.hpp"

namespace verbena::dpdk {

struct Settings : ether::Identity {
  std::vector<std::string> eal_arguments;
  std::optional<std::uint32_t> mtu;
  std::optional<unsigned> queues;
  std::optional<unsigned> polling_core;
};

// The entry points that libverbena-dpdk.so exports. DPDK is large, so only a process that asks for
// it loads it. DPDK can start only once in a process, so call just one of these, once. Both throw
// an Error that names the cause of a failure.
struct Module {
  // Starts DPDK and finds the port, without starting the port.
  void (*probe)(const Settings& settings);
  std::unique_ptr<ether::Nic> (*open)(const Settings& settings);
};

const Module& load_module(const std::filesystem::path& directory);
// Loads the module and opens the port. The threads and descriptors that DPDK creates are recorded
// as verbena's own, and not the program's.
std::unique_ptr<ether::Nic> open_as_guest(const std::filesystem::path& directory,
                                          const Settings& settings);

// Claims the port for this process, for as long as the returned descriptors stay open. Throws an
// Error if another process has claimed it. It removes the socket file of a memif server that died.
std::vector<os::Fd> claim_port(const Settings& settings);

}  // namespace verbena::dpdk
