#pragma once

#include <atomic>
#include <cstdint>

#include "base/sanitizer.hpp"

namespace verbena {

// A mutex that is nearly free for the one thread that keeps taking it. It is meant for the locks
// that every message takes, where atomic instructions would be a quarter of a small message's cost.
//
// A thread that takes the lock enough times in a row becomes the bias owner. From then on it locks
// with a plain store and plain loads. Any other thread takes the slow path: it locks a futex,
// revokes the bias, and has the kernel run a memory fence on the owner's core (membarrier).
//
// `Futex` is LinuxFutex, or the replacement that the lab's schedule explorer supplies.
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
  static constexpr std::uint32_t is_free = 0, is_held = 1, is_contended = 2;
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

  // The bias owner while the bias is in effect, and otherwise null.
  typename Futex::template Atomic<ThreadId> biased_{nullptr};
  // 1 while the bias owner holds the lock without the futex. Only the bias owner writes this.
  typename Futex::Word is_inside_{0};
  typename Futex::Word state_{is_free};
  std::atomic<ThreadId> holder_{nullptr};

  // The members below are protected by the futex.

  // The only thread that may ever get the bias. It never changes once set, because a pre-empted
  // owner may write `is_inside_` long after it has checked `biased_`.
  ThreadId bias_owner_ = nullptr;
  ThreadId last_locker_ = nullptr;
  std::uint32_t locks_in_a_row_ = 0;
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
    while (state_.exchange(is_contended, std::memory_order_acquire) != is_free)
      Futex::wait_while(state_, is_contended);
  revoke_bias();
  while (is_inside_.load(std::memory_order_acquire) != 0) Futex::wait_while(is_inside_, 1U);
  on_taken();
}

template <class Futex>
void BiasedMutex<Futex>::unlock_futex() {
  sanitizer::before_release(this);
  holder_.store(nullptr, std::memory_order_relaxed);
  if (state_.exchange(is_free, std::memory_order_release) == is_contended) Futex::wake_one(state_);
}

// The bias owner stores `is_inside_` and then loads `biased_`, while the revoking thread stores
// `biased_` and then loads `is_inside_`. `fence_all_threads` puts a fence between the store and the
// load in both threads. So either the revoking thread sees that the owner holds the lock, or the
// owner sees that the bias has been revoked.
template <class Futex>
void BiasedMutex<Futex>::revoke_bias() {
  if (!biased_.load(std::memory_order_relaxed)) return;
  biased_.store(nullptr, std::memory_order_relaxed);
  locks_in_a_row_ = 0;
  Futex::fence_all_threads();
}

template <class Futex>
void BiasedMutex<Futex>::on_taken() {
  sanitizer::after_acquire(this);
  const ThreadId thread = Futex::this_thread();
  holder_.store(thread, std::memory_order_relaxed);
  if (last_locker_ != thread) locks_in_a_row_ = 0;
  last_locker_ = thread;
  if (++locks_in_a_row_ != Futex::locks_for_bias || !Futex::may_bias_to_this_thread()) return;
  if (!bias_owner_) bias_owner_ = thread;
  if (bias_owner_ == thread) biased_.store(thread, std::memory_order_relaxed);
}

}  // namespace verbena
