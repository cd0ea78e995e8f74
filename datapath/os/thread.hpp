#pragma once

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <mutex>

#include "base/sync.hpp"

namespace verbena::os {

// The number of threads in this process that are ours and not the program's. A thread that is
// starting or exiting may not be counted.
inline constinit std::atomic<unsigned> own_threads{0};

// Starts a thread that blocks all signals, so that the program's handlers never run on it.
Sync::Thread start_thread(const char* name, std::function<void()> body);

// Runs `body` on a new thread, waits for it, and rethrows its exception, if any. This is for
// libraries that need more stack than the program's thread may have.
void on_own_stack(const char* name, const std::function<void()>& body);

// Pins the calling thread, which must be one of ours, to `core`. Throws an Error if the process may
// not use that core.
void move_this_thread_to(unsigned core);

// Blocks all signals on the calling thread for the lifetime of this object.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

// A mutex that polling threads cannot monopolise. With an ordinary mutex, a thread that spins on
// `try_lock` would always retake it before a thread that sleeps in `lock` could wake up, and so
// would starve that thread. Here `try_lock` fails while any thread waits in `lock`.
class FairTryMutex {
 public:
  bool try_lock() { return sleepers_.load(std::memory_order_relaxed) == 0 && mutex_.try_lock(); }

  [[gnu::always_inline]] void lock() {
    if (!mutex_.try_lock()) [[unlikely]]
      sleep_for_lock();
  }

  [[gnu::always_inline]] void unlock() { mutex_.unlock(); }

 private:
  [[gnu::noinline]] void sleep_for_lock() {
    sleepers_.fetch_add(1, std::memory_order_relaxed);
    mutex_.lock();
    sleepers_.fetch_sub(1, std::memory_order_relaxed);
  }

  Sync::BiasedMutex mutex_;
  Sync::Atomic<int> sleepers_{0};
};

}  // namespace verbena::os
