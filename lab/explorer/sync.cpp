#include "explorer/sync.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "explorer/run.hpp"

namespace verbena::explorer {
namespace {

// Records an operation only during exploration, since set-up and teardown would clutter the
// timeline.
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

// The scheduling point comes after the unlock, because that is when a pointer that the lock kept
// valid can become stale.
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
  run.yield();  // A thread that changes the condition without the lock can do so here.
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

void Futex::wait_while(Word& word, std::uint32_t value) {
  if (word.load() != value) return;
  Run& run = *Run::current();
  show(run, "sleep");
  ++word.sleepers;
  run.block({.is_over = [&] { return word.wakes != 0; },
             .is_owed = [&] { return word.peek() != value; }});
  --word.wakes;
}

void Futex::wake_one(Word& word) {
  before_atomic("wake one");
  if (word.sleepers == 0) return;
  --word.sleepers;
  ++word.wakes;
}

const void* Futex::this_thread() {
  static constexpr std::array<char, Run::max_threads> names{};
  return &names.at(Run::current()->this_thread());
}

Thread::Thread(std::function<void()> body, std::string_view name)
    : number_{Run::current()->start_thread(name, std::move(body))} {}

void Thread::join() const {
  Run& run = *Run::current();
  run.block({[&run, this] { return run.has_ended(number_); }});
}

// During a run, these replace libc's clock_gettime and sched_getcpu with the explorer's simulated
// clock and cores.

[[gnu::visibility("default")]] int read_clock(clockid_t clock, timespec* out) asm("clock_gettime");
int read_clock(clockid_t clock, timespec* out) {
  Run* run = Run::current();
  if (!run || clock != CLOCK_MONOTONIC)
    return static_cast<int>(syscall(SYS_clock_gettime, clock, out));
  const Duration since = (run->now += run->clock_step).time_since_epoch();
  *out = {since / 1s, (since % 1s).count()};
  return 0;
}

int current_core() asm("sched_getcpu");
int current_core() {
  return static_cast<int>(Run::current()->this_thread() % Run::current()->cores);
}

}  // namespace verbena::explorer
