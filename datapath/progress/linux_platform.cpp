#include "progress/linux_platform.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <utility>

#include "base/tuning.hpp"
#include "os/scheduling.hpp"

namespace verbena {
namespace {

struct Contention {
  Time next_look{};
  Time until{};
  os::ProcessorTimes last;
};

// With the initial-exec model, these are never allocated on first use, which could fail or take the
// loader's lock.
[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadState thread_state;
[[gnu::tls_model("initial-exec")]] constinit thread_local Contention contention;

}  // namespace

LinuxPlatform::LinuxPlatform(const cpu_set_t& cores)
    : cores_{cores},
      alarm_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "create a timer"} {}

void LinuxPlatform::on_event_read() { thread_state.uses_events = true; }

ThreadState& LinuxPlatform::this_thread() { return thread_state; }

// A thread is contended if it has waited for a processor for over a quarter of the time that it
// ran. With three busy threads on two cores, each waits for half of that time.
bool LinuxPlatform::is_contended(Time now) {
  if (now < contention.next_look) return now < contention.until;
  contention.next_look = now + tuning::contention_interval;
  const auto times = os::processor_times();
  if (!times) return false;
  const auto [running, runnable] = std::exchange(contention.last, *times);
  if (times->runnable - runnable > std::max((times->running - running) / 4, tuning::longest_lease))
    contention.next_look = contention.until = now + tuning::contention_memory;
  return now < contention.until;
}

// A time of 0 would stop the timer.
void LinuxPlatform::set_alarm(Time time) {
  const itimerspec setting{.it_value = os::to_timespec(std::max(time.time_since_epoch(), 1ns))};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void LinuxPlatform::wait_or_alarm(os::WaitSet& waits) {
  waits.add(alarm_.get());
  os::wait_for_any(waits.fds(), waits.deadline());
  std::uint64_t rings = 0;
  if (waits.is_readable(alarm_.get())) std::ignore = read(alarm_.get(), &rings, sizeof rings);
}

void LinuxPlatform::place_progress_thread() {
  progress_thread_ = os::thread_id();
  os::become_service_thread(cores_, tuning::shortest_lease);
}

void LinuxPlatform::raise_progress_thread() { os::raise_above_this_thread(progress_thread_); }

}  // namespace verbena
