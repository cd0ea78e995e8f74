#pragma once

#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace verbena::tools {

// They start with the name of the subcommand, and end in a null, as main's do.
using Arguments = std::span<char*>;

// Each returns the exit status, or throws an Error.
int run(Arguments arguments);
int env(Arguments arguments);
int ls(Arguments arguments);
int stat(Arguments arguments);
int top(Arguments arguments);
int inject(Arguments arguments);
int doctor(Arguments arguments);

// Replaces this process with a command that has the device. It returns only if it cannot.
int become(std::vector<std::string> command, const Options& options);

}  // namespace verbena::tools
