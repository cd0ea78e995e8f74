#pragma once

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
      wait();
  }

  void unlock() {
    if (state_.exchange(State::free, std::memory_order_release) == State::wanted) [[unlikely]]
      wake();
  }

 private:
  enum class State : std::uint32_t { free, held, wanted };

  void wait();
  void wake();

  std::atomic<State> state_{State::free};
};

}  // namespace verbena
