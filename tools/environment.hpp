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

// The folder of the provider, the shim and the DPDK link. It is found from this program's own
// place, so the tree can be moved.
std::filesystem::path library_folder();

// What a program's environment needs so that it finds the device. Search lists keep what they hold.
std::vector<Variable> environment_for(const Options& options,
                                      const std::filesystem::path& libraries);

// A line that sets the variable in a POSIX shell.
std::string export_line(const Variable& variable);

}  // namespace verbena::tools
