#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>

namespace verbena {

// For the locks that every message takes. Uncontended, it is one instruction each way, where the
// calls into a pthread mutex are a sixth of the cost of a small message.
class LightMutex {
 public:
  bool try_lock() {
    State expected = State::free;
    return state_.compare_exchange_strong(expected, State::held, std::memory_order_acquire);
  }

  void lock() {
    if (!try_lock()) [[unlikely]]
      while (state_.exchange(State::wanted, std::memory_order_acquire) != State::free)
        futex(FUTEX_WAIT_PRIVATE, static_cast<int>(State::wanted));
  }

  void unlock() {
    if (state_.exchange(State::free, std::memory_order_release) == State::wanted) [[unlikely]]
      futex(FUTEX_WAKE_PRIVATE, 1);
  }

 private:
  enum class State : std::uint32_t { free, held, wanted };

  // std::atomic::wait would first yield, and so give a whole time slice to any busy process.
  void futex(int operation, int value) { syscall(SYS_futex, &state_, operation, value, nullptr); }

  std::atomic<State> state_{State::free};
};

}  // namespace verbena
