#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The explorer reruns a scenario under every schedule of its threads, up to a bound on
// pre-emptions, and with every outcome of its choices. scenario.hpp declares the functions that a
// scenario can call.
//
// One thread runs at a time, and threads switch only at a lock, an atomic operation or a wait. So
// the explorer does not model weak memory ordering or other processes, and it finds a data race on
// a non-atomic variable only if the race involves freed memory.

namespace verbena::explorer {

// By default a thread runs until it blocks, and each choice takes its first option. A Departure
// names a decision at which a run takes another option, and a Schedule lists a run's departures.
struct Departure {
  std::uint32_t decision = 0;
  std::uint32_t option = 0;  // A thread's number, or a choice's outcome.
};
using Schedule = std::vector<Departure>;

// Formats a schedule as in "3:1,7:0", or as "-" if it has no departures.
std::string to_string(const Schedule& schedule);
// Throws an Error if the text is not a schedule.
Schedule parse_schedule(std::string_view text);

struct Step {
  std::uint32_t thread = 0;
  std::string text;
  std::optional<int> count;  // The reference count that the scenario last showed.
};

struct Failure {
  enum class Kind : std::uint8_t {
    use_after_free,
    double_release,
    overrun,
    crash,
    leak,
    lost_wake_up,
    deadlock,
    wrong_result,
  };

  Kind kind{};
  std::string detail;
  Schedule schedule;
  unsigned preemptions = 0;
  std::vector<std::string> threads;
  std::vector<Step> steps;
};

std::string_view name_of(Failure::Kind kind);

struct Result {
  std::size_t schedules = 0;
  // The simplest failure found: the one with the fewest pre-emptions, and then the fewest steps.
  std::optional<Failure> failure;
};

using Scenario = std::function<void()>;

// A pre-emption is a switch away from a thread that could have continued.
Result explore(const Scenario& scenario, unsigned max_preemptions);
std::optional<Failure> replay(const Scenario& scenario, const Schedule& schedule);

}  // namespace verbena::explorer
