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

// Returns the environment variables that a program needs to find the device. Lists such as
// LD_PRELOAD keep their existing entries.
std::vector<Variable> environment_for(const Options& options,
                                      const std::filesystem::path& libraries);

// A line that sets the variable in a POSIX shell.
std::string export_line(const Variable& variable);

}  // namespace verbena::tools
