#pragma once

#include <atomic>
#include <cstdint>

#include "base/sanitizer.hpp"

namespace verbena {

// For the locks that every message takes. Nearly always one thread takes such a lock again and
// again, and atomic instructions would be a quarter of what a small message costs it. So a thread
// that has had a long enough run becomes the favourite, and then only stores a flag and loads
// another. Any other thread pays for both: it takes a futex, ends the favour, and has the kernel
// put a fence into the favourite, wherever that is running.
//
// `Futex` is LinuxFutex, or the explorer's stand-in.
template <class Futex>
class LightMutex {
 public:
  [[gnu::always_inline]] bool try_lock() { return enter_by_favour() || try_lock_by_futex(); }

  [[gnu::always_inline]] void lock() {
    if (!enter_by_favour()) [[unlikely]]
      lock_by_futex();
  }

  [[gnu::always_inline]] void unlock() {
    if (is_held_by_futex()) [[unlikely]]
      return unlock_futex();
    leave_favour();
  }

 private:
  static constexpr std::uint32_t is_free = 0, is_held = 1, is_wanted = 2;
  using ThreadId = const void*;

  bool is_favoured() const {
    return favoured_.load(std::memory_order_relaxed) == Futex::this_thread();
  }

  bool enter_by_favour() {
    if (!is_favoured() || is_inside_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      return false;
    is_inside_.store(1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // See `end_favour`.
    if (is_favoured()) [[likely]]
      return true;
    leave_favour();
    return false;
  }

  void leave_favour() {
    is_inside_.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!is_favoured()) [[unlikely]]
      Futex::wake_one(is_inside_);
  }

  bool is_held_by_futex() const {
    return holder_.load(std::memory_order_relaxed) == Futex::this_thread();
  }
  [[gnu::noinline]] bool try_lock_by_futex();
  [[gnu::noinline]] void lock_by_futex();
  [[gnu::noinline]] void unlock_futex();
  void end_favour();
  void on_taken();

  // The favourite, or null while the favour is off.
  typename Futex::template Atomic<ThreadId> favoured_{nullptr};
  typename Futex::Word is_inside_{0};  // Only the favourite writes it.
  typename Futex::Word state_{is_free};
  std::atomic<ThreadId> holder_{nullptr};

  // These are under the futex.
  ThreadId favourite_ = nullptr;  // For good, since it may store its flag long after it has looked.
  ThreadId runner_ = nullptr;
  std::uint32_t run_length_ = 0;
};

template <class Futex>
bool LightMutex<Futex>::try_lock_by_futex() {
  std::uint32_t expected = is_free;
  if (!state_.compare_exchange_strong(expected, is_held, std::memory_order_acquire)) return false;
  end_favour();
  if (is_inside_.load(std::memory_order_acquire) != 0) {
    unlock_futex();
    return false;
  }
  on_taken();
  return true;
}

template <class Futex>
void LightMutex<Futex>::lock_by_futex() {
  std::uint32_t expected = is_free;
  if (!state_.compare_exchange_strong(expected, is_held, std::memory_order_acquire))
    while (state_.exchange(is_wanted, std::memory_order_acquire) != is_free)
      Futex::wait_while(state_, is_wanted);
  end_favour();
  while (is_inside_.load(std::memory_order_acquire) != 0) Futex::wait_while(is_inside_, 1U);
  on_taken();
}

template <class Futex>
void LightMutex<Futex>::unlock_futex() {
  sanitizer::before_release(this);
  holder_.store(nullptr, std::memory_order_relaxed);
  if (state_.exchange(is_free, std::memory_order_release) == is_wanted) Futex::wake_one(state_);
}

// The favourite stores its flag and then loads ours, and we do the reverse. With a fence between
// the two on both sides, either we see that it is inside, or it sees that the favour has ended.
template <class Futex>
void LightMutex<Futex>::end_favour() {
  if (!favoured_.load(std::memory_order_relaxed)) return;
  favoured_.store(nullptr, std::memory_order_relaxed);
  run_length_ = 0;
  Futex::fence_all_threads();
}

template <class Futex>
void LightMutex<Futex>::on_taken() {
  sanitizer::after_acquire(this);
  const ThreadId thread = Futex::this_thread();
  holder_.store(thread, std::memory_order_relaxed);
  if (runner_ != thread) run_length_ = 0;
  runner_ = thread;
  if (++run_length_ != Futex::run_for_favour || !Futex::may_favour_this_thread()) return;
  if (!favourite_) favourite_ = thread;
  if (favourite_ == thread) favoured_.store(thread, std::memory_order_relaxed);
}

}  // namespace verbena
