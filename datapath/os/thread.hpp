#pragma once

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <mutex>

#include "base/sync.hpp"

namespace verbena::os {

// How many of the process's threads are ours. One that is starting or ending may be left out.
inline constinit std::atomic<unsigned> own_threads{0};

// Starts a thread that blocks all signals, so that the program's handlers never run on it.
Sync::Thread start_thread(const char* name, std::function<void()> body);

// For libraries that need more stack than the program's thread may have. It passes on what `body`
// throws.
void on_own_stack(const char* name, const std::function<void()>& body);

// Only for threads of ours. Throws an Error if the process may not use that core.
void move_this_thread_to(unsigned core);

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

// A mutex for pollers. A thread that spins on `try_lock` would retake an ordinary mutex before a
// sleeper in `lock` could wake, for ever. Here `try_lock` gives way to sleepers.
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
