#pragma once

#include <fmt/core.h>

#include <atomic>
#include <cstdint>
#include <string_view>

namespace verbena::os {

// Writes "verbena: MESSAGE" to stderr as one line.
void log(std::string_view message) noexcept;

// For a line that a program's retries would otherwise repeat.
class Once {
 public:
  bool is_over() const { return is_over_; }
  // True for the first call only.
  bool take() { return !is_over_.exchange(true); }

 private:
  std::atomic<bool> is_over_{false};
};

enum class LogLevel : std::uint8_t {
  error,  // Failures that an errno alone would not explain. These are always written.
  warn,   // Why a verb or a request has failed.
  info,   // Normal events, such as QP state changes and RNR NAKs.
};

void set_log_level(LogLevel level);
bool is_logged(LogLevel level);

void log_if_asked(LogLevel level, fmt::string_view format, fmt::format_args arguments) noexcept;

// Writes one line of --trace output, prefixed with the UTC time of day and the process ID. Lines
// beyond the first 1,000 in a second are dropped.
void log_trace(std::string_view line) noexcept;

// Writes the message if `level` is enabled. Lines beyond the first 100 in a second are dropped.
template <class... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... arguments) noexcept {
  log_if_asked(level, format, fmt::make_format_args(arguments...));
}

}  // namespace verbena::os
