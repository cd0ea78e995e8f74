#pragma once

#include <CLI/CLI.hpp>

#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "tools/commands.hpp"

namespace verbena::tools {

// False if it has printed its help instead. Throws an Error for a flag that it does not know.
bool parse_or_help(CLI::App& app, Arguments arguments);

// The device's settings, and the words that follow them.
struct Request {
  Options options = Options::from_environment();
  std::vector<std::string> command;
};

// Empty if it has printed its help instead.
std::optional<Request> parse_request(Arguments arguments, const char* description);

}  // namespace verbena::tools
