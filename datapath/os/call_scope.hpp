#pragma once

#include <atomic>
#include <utility>

namespace verbena::os {

// Marks the calling thread as running verbena's code, during which it may hold any of our locks. If
// the program calls us on a thread that already has a scope open, the call must come from a signal
// handler, and so must not wait for a lock.
class CallScope {
 public:
  static bool is_open() { return flag(); }

  // Passing false suspends the enclosing scope, which is needed around a callback into the program.
  explicit CallScope(bool opens = true) : before_{std::exchange(flag(), opens)} {
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  CallScope(const CallScope&) = delete;
  ~CallScope() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    flag() = before_;
  }

 private:
  static bool& flag() {
    [[gnu::tls_model("initial-exec")]] static thread_local bool is_open = false;
    return is_open;
  }

  const bool before_;
};

}  // namespace verbena::os
