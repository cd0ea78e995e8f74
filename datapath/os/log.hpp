#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

namespace verbena::os {

// Writes "verbena: MESSAGE" to stderr as one line.
void log(std::string_view message) noexcept;

enum class LogLevel : std::uint8_t {
  error,  // What no errno would explain. It is always written.
  warn,   // Why a verb or a request has failed.
  info,   // What happens on the way there.
};

void set_log_level(LogLevel level);
bool is_logged(LogLevel level);

void log_if_asked(LogLevel level, fmt::string_view format, fmt::format_args arguments) noexcept;

// Writes a line of --trace, behind the time of day in UTC and the process ID. Past a thousand lines
// in a second, it leaves out the rest of that second's.
void log_trace(std::string_view line) noexcept;

// Past a hundred lines in a second, it leaves the rest of that second's out.
template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... arguments) noexcept {
  log_if_asked(level, format, fmt::make_format_args(arguments...));
}

}  // namespace verbena::os
