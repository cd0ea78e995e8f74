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
class BiasedMutex {
 public:
  [[gnu::always_inline]] bool try_lock() { return lock_by_bias() || try_lock_by_futex(); }

  [[gnu::always_inline]] void lock() {
    if (!lock_by_bias()) [[unlikely]]
      lock_by_futex();
  }

  [[gnu::always_inline]] void unlock() {
    if (is_held_by_futex()) [[unlikely]]
      return unlock_futex();
    unlock_by_bias();
  }

 private:
  static constexpr std::uint32_t is_free = 0, is_held = 1, is_wanted = 2;
  using ThreadId = const void*;

  bool is_biased() const { return biased_.load(std::memory_order_relaxed) == Futex::this_thread(); }

  bool lock_by_bias() {
    if (!is_biased() || is_inside_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      return false;
    is_inside_.store(1, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);  // See `revoke_bias`.
    if (is_biased()) [[likely]]
      return true;
    unlock_by_bias();
    return false;
  }

  void unlock_by_bias() {
    is_inside_.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (!is_biased()) [[unlikely]]
      Futex::wake_one(is_inside_);
  }

  bool is_held_by_futex() const {
    return holder_.load(std::memory_order_relaxed) == Futex::this_thread();
  }
  [[gnu::noinline]] bool try_lock_by_futex();
  [[gnu::noinline]] void lock_by_futex();
  [[gnu::noinline]] void unlock_futex();
  void revoke_bias();
  void on_taken();

  // The favourite, or null while the favour is off.
  typename Futex::template Atomic<ThreadId> biased_{nullptr};
  typename Futex::Word is_inside_{0};  // Only the favourite writes it.
  typename Futex::Word state_{is_free};
  std::atomic<ThreadId> holder_{nullptr};

  // These are under the futex.
  ThreadId bias_owner_ =
      nullptr;  // For good, since it may store its flag long after it has looked.
  ThreadId runner_ = nullptr;
  std::uint32_t run_length_ = 0;
};

template <class Futex>
bool BiasedMutex<Futex>::try_lock_by_futex() {
  std::uint32_t expected = is_free;
  if (!state_.compare_exchange_strong(expected, is_held, std::memory_order_acquire)) return false;
  revoke_bias();
  if (is_inside_.load(std::memory_order_acquire) != 0) {
    unlock_futex();
    return false;
  }
  on_taken();
  return true;
}

template <class Futex>
void BiasedMutex<Futex>::lock_by_futex() {
  std::uint32_t expected = is_free;
  if (!state_.compare_exchange_strong(expected, is_held, std::memory_order_acquire))
    while (state_.exchange(is_wanted, std::memory_order_acquire) != is_free)
      Futex::wait_while(state_, is_wanted);
  revoke_bias();
  while (is_inside_.load(std::memory_order_acquire) != 0) Futex::wait_while(is_inside_, 1U);
  on_taken();
}

template <class Futex>
void BiasedMutex<Futex>::unlock_futex() {
  sanitizer::before_release(this);
  holder_.store(nullptr, std::memory_order_relaxed);
  if (state_.exchange(is_free, std::memory_order_release) == is_wanted) Futex::wake_one(state_);
}

// The favourite stores its flag and then loads ours, and we do the reverse. With a fence between
// the two on both sides, either we see that it is inside, or it sees that the favour has ended.
template <class Futex>
void BiasedMutex<Futex>::revoke_bias() {
  if (!biased_.load(std::memory_order_relaxed)) return;
  biased_.store(nullptr, std::memory_order_relaxed);
  run_length_ = 0;
  Futex::fence_all_threads();
}

template <class Futex>
void BiasedMutex<Futex>::on_taken() {
  sanitizer::after_acquire(this);
  const ThreadId thread = Futex::this_thread();
  holder_.store(thread, std::memory_order_relaxed);
  if (runner_ != thread) run_length_ = 0;
  runner_ = thread;
  if (++run_length_ != Futex::locks_for_bias || !Futex::may_bias_to_this_thread()) return;
  if (!bias_owner_) bias_owner_ = thread;
  if (bias_owner_ == thread) biased_.store(thread, std::memory_order_relaxed);
}

}  // namespace verbena
