#pragma once

#include <atomic>
#include <utility>

namespace verbena::os {

// While one is open, the thread runs our code, and may hold any of our locks. So if the program
// calls us on that thread, it does so from a signal handler, and must not wait for a lock.
class CallScope {
 public:
  static bool is_open() { return flag(); }

  // With false, it suspends the scope around it, for a call back into the program.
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
