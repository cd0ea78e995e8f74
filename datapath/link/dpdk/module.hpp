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
  std::optional<unsigned> polling_core;
};

// What libverbena-dpdk.so exports. DPDK is large, so only a process that asks for it loads it.
// DPDK starts once in a process: call one of these, once. Both throw an Error that names the cause.
struct Module {
  // Starts DPDK and finds the port, but does not start that.
  void (*probe)(const Settings& settings);
  std::unique_ptr<ether::Nic> (*open)(const Settings& settings);
};

const Module& load_module(const std::filesystem::path& directory);
// Loads the module and opens the port, and makes DPDK's threads and descriptors count as ours.
std::unique_ptr<ether::Nic> open_as_guest(const std::filesystem::path& directory,
                                          const Settings& settings);

// A port belongs to one process, for as long as that keeps these open. Throws an Error if it is
// another's.
std::vector<os::Fd> claim_port(const Settings& settings);

}  // namespace verbena::dpdk
