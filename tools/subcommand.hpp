#pragma once

#include <CLI/CLI.hpp>

#include <span>

#include "base/error.hpp"

namespace verbena::tools {

// `arguments` starts with the name of the subcommand. False if it has printed its help instead.
inline bool parse_or_help(CLI::App& app, std::span<char*> arguments) {
  try {
    app.parse(static_cast<int>(arguments.size()), arguments.data());
    return true;
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", app.help());
    return false;
  } catch (const CLI::ParseError& error) {
    throw Error{EINVAL, "{}; see `{} --help`", error.what(), app.get_name()};
  }
}

}  // namespace verbena::tools
