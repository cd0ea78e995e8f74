#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "tools/commands.hpp"

namespace verbena::tools {

// Parses the arguments. Returns false if it printed the help instead. Throws an Error for an
// unknown flag.
bool parse_or_help(CLI::App& app, Arguments arguments);

// A parsed command line: the device's settings, and the command that follows them.
struct Request {
  Options options = Options::from_environment();
  std::vector<std::string> command;
};

// Parses the device's flags and the command. Returns nothing if it printed the help instead.
std::optional<Request> parse_request(Arguments arguments, const char* description,
                                     const std::function<void(CLI::App&)>& add_own_flags = {});

}  // namespace verbena::tools
