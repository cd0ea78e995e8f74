#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace verbena::tools {

struct Variable {
  std::string name;
  std::string value;
};

// Returns the directory of the provider, the shim and the DPDK link. It is found relative to this
// executable, so an installation can be moved.
std::filesystem::path library_folder();

// Where the variables will take effect.
enum class Destination : std::uint8_t {
  here,       // On top of our own environment, so lists such as LD_PRELOAD keep their entries.
  elsewhere,  // In a service or a container, which has its own user, interfaces and environment.
};

// Returns the environment variables that a program needs to find the device.
std::vector<Variable> environment_for(const Options& options,
                                      const std::filesystem::path& libraries,
                                      Destination destination);

}  // namespace verbena::tools
