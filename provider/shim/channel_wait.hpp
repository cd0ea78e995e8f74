#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>

#include "shim/interpose.hpp"

// While a call blocks for a completion event, the provider uses its thread to run the lanes. The
// call then consists of several system calls, and a signal that arrived between two of them would
// fail to interrupt it. So signals are blocked in between.

namespace verbena::shim {

// Blocks all signals of the calling thread from `hold` until `release`.
class HeldSignals {
 public:
  void hold() {
    if (is_holding_) return;
    sigset_t all;
    sigfillset(&all);
    is_holding_ = pthread_sigmask(SIG_SETMASK, &all, &before_) == 0;
  }
  // Restores the signal mask. The handlers of pending signals run here, so errno is saved around
  // it.
  void release() {
    const int error = errno;
    if (is_holding_) pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    is_holding_ = false;
    errno = error;
  }

  // Returns the program's own signal mask while signals are held, and otherwise null.
  const sigset_t* program_mask() const { return is_holding_ ? &before_ : nullptr; }
  // Whether a pending signal would have made a blocking read fail with EINTR.
  bool would_interrupt_a_read() const;

 private:
  sigset_t before_{};
  bool is_holding_ = false;
};

// Returns `wait(signals)`. Afterwards it tells the provider that the wait has ended, even if the
// thread is cancelled.
template <class Wait>
auto in_channel_wait(Wait wait) {
  HeldSignals signals;
  decltype(wait(signals)) result = -1;
  pthread_cleanup_push([](void*) { call(&Hooks::end_wait); }, nullptr);
  result = wait(signals);
  pthread_cleanup_pop(1);
  signals.release();
  return result;
}

// Implements a blocking read of a completion channel. `look` reads an event without blocking, and
// `sleep` blocks until it has read one. Both return the event's size, or -1 with errno set. `look`
// returns 0 if there is no event.
template <class Look, class Sleep>
ssize_t read_channel(Look look, Sleep sleep) {
  pthread_testcancel();
  return in_channel_wait([&](HeldSignals& signals) -> ssize_t {
    while (call(&Hooks::next_wait_step, true).kind == WaitStep::Kind::look) {
      if (const ssize_t result = look()) return result;
      signals.hold();
    }
    if (const ssize_t result = look()) return result;
    if (signals.would_interrupt_a_read()) {
      errno = EINTR;
      return -1;
    }
    signals.release();
    return sleep();
  });
}

}  // namespace verbena::shim
