#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reruns a scenario under every schedule of its threads, up to a bound on pre-emptions, and with
// every outcome of its choices. scenario.hpp has what a scenario can call.
//
// One thread runs at a time, and switches only at a lock, an atomic or a wait. So the explorer sees
// no weak memory order, no race between plain accesses that frees nothing, and no other process.

namespace verbena::explorer {

// By default a thread runs until it blocks, and each choice takes its first option. A schedule says
// where a run departs from that.
struct Departure {
  std::uint32_t decision = 0;
  std::uint32_t option = 0;  // A thread's number, or a choice's outcome.
};
using Schedule = std::vector<Departure>;

// As in "3:1,7:0", or "-" for none.
std::string to_string(const Schedule& schedule);
// Throws an Error.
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
  // Of those with the fewest pre-emptions, the one with the fewest steps.
  std::optional<Failure> failure;
};

using Scenario = std::function<void()>;

// A pre-emption is a switch away from a thread that could have gone on.
Result explore(const Scenario& scenario, unsigned max_preemptions);
std::optional<Failure> replay(const Scenario& scenario, const Schedule& schedule);

}  // namespace verbena::explorer
