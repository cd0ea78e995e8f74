#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "link/link.hpp"
#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena::dpdk {

struct Settings {
  std::vector<std::string> eal_arguments;
  wire::Subnet address;
};

// What libverbena-dpdk.so exports. DPDK is large, so only a process that asks for it loads it.
// DPDK starts once in a process: call one of these, once. Both throw an Error that names the cause.
struct Module {
  // Starts DPDK and finds the port, but does not start that.
  void (*probe)(const Settings& settings);
  std::unique_ptr<Link> (*open)(const Settings& settings);
};

const Module& load_module(const std::filesystem::path& directory);

// A port belongs to one process, for as long as that keeps these open. Throws an Error if it is
// another's.
std::vector<os::Fd> claim_port(const Settings& settings);

}  // namespace verbena::dpdk
