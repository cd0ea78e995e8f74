#include "progress/event_waiter.hpp"

#include <utility>

#include "base/tuning.hpp"

namespace verbena {
namespace {

constinit std::atomic<std::uint64_t> last_waiter{0};

}  // namespace

EventWaiter::EventWaiter(Lanes& lanes, Lease& lease)
    : lanes_{lanes}, lease_{lease}, serial_{++last_waiter} {}

EventWaiter::Step EventWaiter::next(Call call) {
  ThreadState& thread = platform_.this_thread();
  ThreadState::EventWait& wait = thread.wait;
  const Time now = platform_.now();
  if (wait.waiter != serial_) return begin(thread, now);

  const bool has_watched = std::exchange(wait.is_watching_doorbells, false);
  if (has_watched) lease_.answer_doorbells();
  // The time limit also bounds how long a read keeps signals blocked.
  if (!wait.runs_lanes || calls_.load() > 1 || now > wait.start + tuning::longest_lease ||
      !lease_.is_held()) {
    lanes_.try_run(now);
    return leave_to_progress_thread(wait);
  }
  lease_.hold_for_waiting(now);
  if (has_watched) {
    run_lanes(wait, now);
    return Step::look;
  }
  return spin(thread, now) ? Step::look : sleep(call, wait, now);
}

EventWaiter::Step EventWaiter::begin(ThreadState& thread, Time now) {
  thread.wait = {.waiter = serial_, .start = now, .runs_lanes = true};
  thread.uses_events = true;
  if (calls_.fetch_add(1) != 0 || !thread.was_last_wait_short || lease_.is_off())
    return leave_to_progress_thread(thread.wait);
  lease_.hold_for_waiting(now);
  run_lanes(thread.wait, now);
  return Step::look;
}

bool EventWaiter::run_lanes(ThreadState::EventWait& wait, Time now) {
  lanes_.try_run(now);
  const std::uint64_t activity = lanes_.activity();
  return std::exchange(wait.activity, activity) != activity;
}

// Returns false if it is time to sleep. It spins only briefly each time, as the caller has other
// descriptors to check.
bool EventWaiter::spin(ThreadState& thread, Time now) {
  ThreadState::EventWait& wait = thread.wait;
  if (!wait.spin.goes_on(thread.spins, now)) return false;
  for (const Time until = now + tuning::longest_idle_poll; now < until; now = platform_.now())
    if (run_lanes(wait, now)) break;
  return true;
}

EventWaiter::Step EventWaiter::sleep(Call call, ThreadState::EventWait& wait, Time now) {
  if (call == Call::read) {
    lease_.sleep(wait.activity, now);
    run_lanes(wait, platform_.now());
    return Step::look;
  }
  const Time due = lease_.watch_doorbells(now);
  wait.is_watching_doorbells = due == never;
  if (due == never) return Step::watch;
  lease_.answer_doorbells();
  if (due > now) return leave_to_progress_thread(wait);
  run_lanes(wait, now);
  return Step::look;
}

EventWaiter::Step EventWaiter::leave_to_progress_thread(ThreadState::EventWait& wait) {
  wait.runs_lanes = false;
  lease_.release();
  return Step::sleep;
}

void EventWaiter::end() {
  ThreadState& thread = platform_.this_thread();
  const ThreadState::EventWait wait = std::exchange(thread.wait, {});
  if (wait.waiter != serial_) return;
  if (wait.is_watching_doorbells) lease_.answer_doorbells();
  if (wait.runs_lanes) wait.spin.on_wait_over(thread.spins);
  thread.was_last_wait_short = platform_.now() < wait.start + tuning::longest_lease / 2;
  calls_.fetch_sub(1);
}

}  // namespace verbena
