#include "explorer/sync.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "explorer/run.hpp"

namespace verbena::explorer {
namespace {

// Setting up and tearing down would only clutter the timeline.
void show(Run& run, std::string_view operation) {
  if (run.is_exploring()) run.record(operation);
}

}  // namespace

void Mutex::lock() {
  Run& run = *Run::current();
  run.block({[this] { return !is_held_; }});
  show(run, "lock");
  is_held_ = true;
}

bool Mutex::try_lock() {
  Run& run = *Run::current();
  run.yield();
  show(run, is_held_ ? "finds it locked" : "lock");
  return !std::exchange(is_held_, true);
}

// The point comes after it, where a pointer that the lock had kept valid may go stale.
void Mutex::unlock() {
  Run& run = *Run::current();
  show(run, "unlock");
  is_held_ = false;
  run.yield();
}

void Condition::notify_all() {
  Run& run = *Run::current();
  run.yield();
  show(run, "notify");
  ++notifications_;
}

void Condition::sleep(Mutex& mutex, const std::function<bool()>& is_done) {
  Run& run = *Run::current();
  run.yield();  // Whoever changes the condition without the lock can do so here.
  show(run, "unlock and sleep");
  mutex.is_held_ = false;
  run.block({.is_over = [this, seen = notifications_] { return notifications_ != seen; },
             .is_owed = [&] { return is_done(); }});
  mutex.lock();
}

void before_atomic(std::string_view operation) {
  Run* run = Run::current();
  if (!run) return;
  run->yield();
  show(*run, operation);
}

Thread::Thread(std::function<void()> body, std::string_view name)
    : number_{Run::current()->start_thread(name, std::move(body))} {}

void Thread::join() const {
  Run& run = *Run::current();
  run.block({[&run, this] { return run.has_ended(number_); }});
}

// The engine reads the clock and waits for descriptors through these two. Within a run they are the
// explorer's. The descriptors are real, and are as repeatable as the order of the calls on them.

[[gnu::visibility("default")]] int read_clock(clockid_t clock, timespec* out) asm("clock_gettime");
int read_clock(clockid_t clock, timespec* out) {
  Run* run = Run::current();
  if (!run || clock != CLOCK_MONOTONIC)
    return static_cast<int>(syscall(SYS_clock_gettime, clock, out));
  const Duration since = (run->now += 20us).time_since_epoch();  // So that spinning ends.
  *out = {since / 1s, (since % 1s).count()};
  return 0;
}

int wait_for_descriptors(pollfd* fds, nfds_t count, const timespec* timeout) asm("ppoll");
int wait_for_descriptors(pollfd* fds, nfds_t count, const timespec* timeout) {
  Run& run = *Run::current();
  const auto ready = [&] { return poll(fds, count, 0); };
  show(run, "sleep");
  run.block({[&] { return ready() != 0; },
             timeout ? run.now + timeout->tv_sec * 1s + timeout->tv_nsec * 1ns : never});
  show(run, "wake");
  return ready();
}

}  // namespace verbena::explorer
