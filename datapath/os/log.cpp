#include "os/log.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <exception>

#include "os/clock.hpp"
#include "os/output.hpp"

namespace verbena::os {
namespace {

// Limits how many lines are written in each second.
class RateLimit {
 public:
  constexpr explicit RateLimit(unsigned lines_per_second) : most_{lines_per_second} {}

  // Counts a line, and says whether it may be written.
  bool allows_line() {
    if (const Time time = now(); time >= end_of_this_second_.load()) {
      end_of_this_second_ = time + 1s;
      lines_ = 0;
    }
    const unsigned earlier = lines_++;
    if (earlier == most_) log("too many lines; dropping the rest for this second");
    return earlier < most_;
  }

 private:
  const unsigned most_;
  std::atomic<Time> end_of_this_second_{Time{}};
  std::atomic<unsigned> lines_{0};
};

constinit std::atomic<LogLevel> chosen_level{LogLevel::error};
constinit RateLimit log_limit{100};
constinit RateLimit trace_limit{1000};

iovec part(std::string_view text) { return {const_cast<char*>(text.data()), text.size()}; }

}  // namespace

// This avoids stdio, which would take a lock that the program may hold, and use 8 KiB of stack.
void log(std::string_view message) noexcept {
  write_parts(STDERR_FILENO, std::array{part("verbena: "), part(message), part("\n")});
}

// Trace lines show wall-clock time, because that can be compared between hosts.
void log_trace(std::string_view line) noexcept try {
  if (!trace_limit.allows_line()) return;
  const auto time = std::chrono::system_clock::now().time_since_epoch();
  std::array<char, 64> start{};
  const char* end =
      fmt::format_to_n(start.data(), start.size(), "verbena: {:02}:{:02}:{:02}.{:06} [{}] ",
                       time / 1h % 24, time / 1min % 60, time / 1s % 60, time % 1s / 1us, getpid())
          .out;
  write_parts(STDERR_FILENO, std::array{part({start.data(), end}), part(line), part("\n")});
} catch (const std::exception& error) {
  log(error.what());
}

void set_log_level(LogLevel level) { chosen_level = level; }
bool is_logged(LogLevel level) { return level <= chosen_level.load(); }

void log_if_asked(LogLevel level, fmt::string_view format, fmt::format_args arguments) noexcept {
  if (!is_logged(level) || !log_limit.allows_line()) return;
  try {
    log(fmt::vformat(format, arguments));
  } catch (const std::exception& error) {
    log(error.what());
  }
}

}  // namespace verbena::os
