#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "base/time.hpp"
#include "explorer/explorer.hpp"
#include "explorer/sync.hpp"

// What a scenario can call. It is an ordinary closure, and must do the same each time.

namespace verbena::explorer {

struct Part {
  std::string_view name;
  std::function<void()> body;
};

// Runs each part on a thread of its own, until all have ended. Schedules differ only in here, where
// threads that were started earlier take part too.
void together(std::initializer_list<Part> parts);

// The scenario is run with each number below `options`.
unsigned choose(unsigned options);

// The scenario is run with no step of `body` failing, and with each of its allocations and system
// calls failing in turn. False if `body` has thrown.
bool with_each_step_failing(const std::function<void()>& body);
// For a step of the scenario's own.
bool step_fails(const char* step);

// Sleeps until another thread has made this true, which is taken as owed. It must take no lock.
void await(const std::function<bool()>& condition);
void pass_time(Duration duration);
// Saves time, and finds no use after free in `body`.
void unguarded(const std::function<void()>& body);

// A line in the timeline. Another thread may run just before it.
void note(std::string_view text);
void show_count(int references);
void expect(bool condition, std::string_view otherwise,
            Failure::Kind kind = Failure::Kind::wrong_result);

}  // namespace verbena::explorer
