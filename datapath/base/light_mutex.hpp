#pragma once

#include <atomic>
#include <cstdint>

namespace verbena {

// For the locks that every message takes. Nearly always one thread takes such a lock again and
// again, and atomic instructions would be a quarter of what a small message costs it. So a thread
// that has had a long enough run becomes the favourite, and then only stores a flag and loads
// another. Any other thread pays for both: it takes a futex, ends the favour, and has the kernel
// put a fence into the favourite, wherever that is running.
class LightMutex {
 public:
  // Long enough to have saved more than the end of the favour will cost.
  static constexpr std::uint32_t run_for_favour = 4096;

  // The calling thread never becomes a favourite, which leaves the place to the program's.
  static void stand_aside() { stands_aside() = true; }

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
  enum class State : std::uint32_t { free, held, wanted };
  using ThreadId = const void*;

  static bool& stands_aside() {
    [[gnu::tls_model("initial-exec")]] static thread_local bool flag = false;
    return flag;
  }
  // If a later thread gets the same, it takes over the favour, which does no harm.
  static ThreadId this_thread() { return __builtin_thread_pointer(); }
  bool is_favoured() const { return favoured_.load(std::memory_order_relaxed) == this_thread(); }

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
      wake_at(&is_inside_);
  }

  bool is_held_by_futex() const { return holder_.load(std::memory_order_relaxed) == this_thread(); }
  [[gnu::noinline]] bool try_lock_by_futex();
  [[gnu::noinline]] void lock_by_futex();
  [[gnu::noinline]] void unlock_futex();
  void end_favour();
  void on_taken();
  [[gnu::noinline]] static void wake_at(void* word);

  std::atomic<ThreadId> favoured_{nullptr};  // The favourite, or null while the favour is off.
  std::atomic<std::uint32_t> is_inside_{0};  // Only the favourite writes it.
  std::atomic<State> state_{State::free};
  std::atomic<ThreadId> holder_{nullptr};

  // These are under the futex.
  ThreadId favourite_ = nullptr;  // For good, since it may store its flag long after it has looked.
  ThreadId runner_ = nullptr;
  std::uint32_t run_length_ = 0;
};

}  // namespace verbena
