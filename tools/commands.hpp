#pragma once

#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace verbena::tools {

// A subcommand's arguments. The first is the subcommand's name, and a null pointer follows the
// last, as in argv.
using Arguments = std::span<char*>;

// Each returns the exit status, or throws an Error.
int run(Arguments arguments);
int env(Arguments arguments);
int ls(Arguments arguments);
int stat(Arguments arguments);
int top(Arguments arguments);
int inject(Arguments arguments);
int sysfs(Arguments arguments);
int doctor(Arguments arguments);

// Executes `command` in place of this process, with the environment that gives it the device.
// Returns an exit status only if the exec fails.
int exec_with_device(std::vector<std::string> command, const Options& options);

}  // namespace verbena::tools
