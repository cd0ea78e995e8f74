#include "os/log.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <exception>

#include "os/clock.hpp"
#include "os/output.hpp"

namespace verbena::os {
namespace {

constexpr unsigned most_lines_in_a_second = 100;

constinit std::atomic<LogLevel> chosen_level{LogLevel::error};
constinit std::atomic<Time> end_of_this_second{Time{}};
constinit std::atomic<unsigned> lines_in_this_second{0};

}  // namespace

// stdio would take a lock that the program may hold, and 8 KiB of stack.
void log(std::string_view message) noexcept {
  const auto part = [](std::string_view text) {
    return iovec{const_cast<char*>(text.data()), text.size()};
  };
  write_parts(STDERR_FILENO, std::array{part("verbena: "), part(message), part("\n")});
}

void set_log_level(LogLevel level) { chosen_level = level; }
bool is_logged(LogLevel level) { return level <= chosen_level.load(); }

void log_if_asked(LogLevel level, fmt::string_view format, fmt::format_args arguments) noexcept {
  if (!is_logged(level)) return;
  if (const Time time = now(); time >= end_of_this_second.load()) {
    end_of_this_second = time + 1s;
    lines_in_this_second = 0;
  }
  const unsigned earlier = lines_in_this_second++;
  if (earlier == most_lines_in_a_second)
    log("too many lines; the rest of this second's are left out");
  if (earlier >= most_lines_in_a_second) return;
  try {
    log(fmt::vformat(format, arguments));
  } catch (const std::exception& error) {
    log(error.what());
  }
}

}  // namespace verbena::os
