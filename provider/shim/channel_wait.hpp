#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>

#include "shim/interpose.hpp"

// A call that blocks for a completion event lets the provider run its lanes meanwhile. A signal
// that came between two system calls would not interrupt the call, so signals are held back then.

namespace verbena::shim {

class HeldSignals {
 public:
  void hold() {
    if (is_holding_) return;
    sigset_t all;
    sigfillset(&all);
    is_holding_ = pthread_sigmask(SIG_SETMASK, &all, &before_) == 0;
  }
  // Their handlers run now, and must not change the call's errno.
  void release() {
    const int error = errno;
    if (is_holding_) pthread_sigmask(SIG_SETMASK, &before_, nullptr);
    is_holding_ = false;
    errno = error;
  }

  // The program's own mask, or null if that is in force.
  const sigset_t* program_mask() const { return is_holding_ ? &before_ : nullptr; }
  // Whether one of them would end a read with EINTR.
  bool would_interrupt_a_read() const;

 private:
  sigset_t before_{};
  bool is_holding_ = false;
};

// Returns `wait(signals)`, and then tells the provider, even if the thread is cancelled.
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

// Both return the size of the event that they have read, or fail. `look` may also return 0.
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
