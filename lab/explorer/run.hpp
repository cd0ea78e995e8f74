#pragma once

#include <ucontext.h>

#include <array>
#include <deque>
#include <functional>
#include <random>
#include <span>

#include "base/time.hpp"
#include "explorer/explorer.hpp"
#include "injector/injector.hpp"

namespace verbena::explorer {

// One run of a scenario under one schedule. Its threads are fibers on the calling thread, and it
// has a simulated clock. When the run fails, its threads are abandoned without unwinding.
class Run {
 public:
  static constexpr std::size_t max_threads = 8;

  struct Alternative {
    Departure departure;
    bool preempts = false;
  };
  struct Outcome {
    std::optional<Failure> failure;
    // The options not taken, at each decision after the schedule's last departure.
    std::vector<Alternative> alternatives;
  };

  // What a blocked thread waits for.
  struct Wait {
    std::function<bool()> is_over;
    Time deadline = never;
    // For a wait that another thread must end: true if the wake-up should have come by now. It
    // tells a lost wake-up from a deadlock.
    std::function<bool()> is_owed;
  };

  static Outcome perform(const Scenario& scenario, const Schedule& schedule, bool keeps_steps);
  // In place of a schedule, `seed` decides where threads are pre-empted.
  static Outcome perform_at_random(const Scenario& scenario, std::uint64_t seed);
  // Null outside a run, and while the conditions of a wait are being evaluated.
  static Run* current() { return active; }
  [[noreturn]] static void fail(Failure::Kind kind, std::string_view detail);

  std::uint32_t start_thread(std::string_view name, std::function<void()> body);
  bool has_ended(std::uint32_t thread) const { return threads_[thread].has_ended; }
  std::uint32_t this_thread() const { return running_; }

  // A scheduling point: another thread may run here.
  void yield() { switch_to(pick_next()); }
  void block(const Wait& wait);
  // Lets the other threads run until all of them are blocked.
  void settle();
  std::uint32_t choose(std::uint32_t options);
  // The choice of the next thread counts as a decision to explore only while this is set.
  void set_exploring(bool is_exploring) { is_exploring_ = is_exploring; }
  bool is_exploring() const { return is_exploring_; }

  bool keeps_steps() const { return keeps_steps_; }
  void record(std::string_view text);
  void show_count(int count);

  Time now{std::chrono::hours{1}};
  // Each read of the clock advances it by this much, so that spin loops end.
  Duration clock_step = 20us;
  Duration slept{};       // How much time has passed with every thread blocked.
  unsigned cores = 1;     // sched_getcpu spreads the threads over this many cores.
  bool may_fail = false;  // A failure may be injected, and none has been yet.

 private:
  struct Thread {
    std::string name;
    std::function<void()> body;
    ucontext_t context{};
    const Wait* wait = nullptr;
    bool has_ended = false;
    // The C++ runtime's record of the exceptions that this thread is handling.
    std::array<void*, 2> exceptions{};
    injector::Judge judge = nullptr;
  };

  Run(const Schedule& schedule, bool keeps_steps)
      : schedule_{schedule}, keeps_steps_{keeps_steps} {}

  Outcome perform(const Scenario& scenario);
  static void enter();
  bool can_run(const Thread& thread) const;
  std::uint32_t pick_next();
  void wait_for_a_deadline();
  std::uint32_t decide(std::span<const std::uint32_t> options, bool others_preempt);
  void switch_to(std::uint32_t next);

  static inline Run* active = nullptr;

  const Schedule& schedule_;
  const bool keeps_steps_;
  std::optional<std::mt19937_64> random_;
  std::uint64_t points_for_a_preemption_ = 0;
  ucontext_t caller_{};
  std::deque<Thread> threads_;
  std::uint32_t running_ = 0;
  bool is_exploring_ = false;
  std::uint32_t decisions_ = 0;
  std::size_t departures_taken_ = 0;
  std::size_t points_ = 0;
  unsigned preemptions_ = 0;
  std::optional<int> count_;
  std::vector<Step> steps_;
  Outcome outcome_;
};

}  // namespace verbena::explorer
