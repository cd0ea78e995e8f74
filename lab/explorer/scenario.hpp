#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/time.hpp"
#include "explorer/explorer.hpp"
#include "explorer/sync.hpp"

// The functions that a scenario can call. A scenario is an ordinary closure, and must be
// deterministic.

namespace verbena::explorer {

struct Part {
  std::string_view name;
  std::function<void()> body;
};

// Runs each part on its own thread, until all have ended. Different schedules are explored only
// during this call. Threads that were started earlier take part in them too.
void together(std::initializer_list<Part> parts);

// Returns a number below `options`. The explorer reruns the scenario with each such number.
unsigned choose(unsigned options);

// The explorer runs `body` once with no failure, and once for each of its allocations and system
// calls, with that step failing. Returns false if `body` has thrown.
bool with_each_step_failing(const std::function<void()>& body);
// Lets a step that the scenario defines fail in the same way. True if the step is to fail now.
bool step_fails(const char* step);

// Sleeps until another thread has made `condition` true. If that never happens, the run fails with
// a lost wake-up. `condition` must not take a lock.
void await(const std::function<bool()>& condition);
void pass_time(Duration duration);
// Runs `body` without protecting freed pages. That is faster, but misses any use of the blocks that
// `body` frees.
void unguarded(const std::function<void()>& body);

// Adds a line to the timeline. Another thread may run just before it.
void note(std::string_view text);
void show_count(int references);
void expect(bool condition, std::string_view otherwise,
            Failure::Kind kind = Failure::Kind::wrong_result);

}  // namespace verbena::explorer
