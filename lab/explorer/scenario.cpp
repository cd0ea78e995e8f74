#include "explorer/scenario.hpp"

#include <fmt/core.h>

#include "explorer/guarded_heap.hpp"
#include "explorer/run.hpp"

namespace verbena::explorer {
void together(std::initializer_list<Part> parts) {
  Run& run = *Run::current();
  run.settle();
  std::vector<std::uint32_t> threads;
  for (const Part& part : parts) threads.push_back(run.start_thread(part.name, part.body));
  run.set_exploring(true);
  run.block({[&] {
    const bool are_done =
        std::ranges::all_of(threads, [&](auto one) { return run.has_ended(one); });
    if (are_done) run.set_exploring(false);
    return are_done;
  }});
}

unsigned choose(unsigned options) { return Run::current()->choose(options); }

bool step_fails(const char* step) {
  if (!Run::current()->may_fail || choose(2) == 0) return false;
  Run::current()->may_fail = false;
  const GuardedHeap::Bypass bypass;
  Run::current()->record(fmt::format("{} fails", step));
  return true;
}

bool with_each_step_failing(const std::function<void()>& body) {
  bool has_succeeded = true;
  Run::current()->may_fail = true;
  injector::set_judge(step_fails);
  try {
    body();
  } catch (const std::exception&) {
    has_succeeded = false;
  }
  injector::set_judge(nullptr);
  Run::current()->may_fail = false;
  return has_succeeded;
}

void await(const std::function<bool()>& condition) {
  Run::current()->block({.is_over = [&] { return condition(); }, .is_owed = [] { return true; }});
}

void pass_time(Duration duration) {
  note("time passes");
  Run::current()->now += duration;
}

void unguarded(const std::function<void()>& body) {
  GuardedHeap::get().set_guarding(false);
  body();
  GuardedHeap::get().set_guarding(true);
}

void note(std::string_view text) {
  Run::current()->yield();
  Run::current()->record(text);
}

void show_count(int references) { Run::current()->show_count(references); }

void expect(bool condition, std::string_view otherwise, Failure::Kind kind) {
  if (!condition) Run::fail(kind, otherwise);
}

}  // namespace verbena::explorer
