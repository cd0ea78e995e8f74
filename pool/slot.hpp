#pragma once

#include <boost/intrusive/slist_hook.hpp>

#include <cstdint>
#include <memory>
#include <mutex>

#include "handle.hpp"

namespace verbena::pool::detail {

// A slot moves through these states in order. The exceptions are a failed create (from reserved
// back to free) and Pool::modify (from retiring back to published).
enum class State : std::uint8_t { free, reserved, published, retiring };

// The mutex and condition variable that a pool shares with its slots. The mutex protects the state
// and handle of every slot.
template <class Sync>
struct Monitor {
  typename Sync::Mutex mutex;
  typename Sync::Condition drained;
};

// One entry of a pool: an object with its current handle, its state and its reference counts.
template <class T, class Sync>
struct Slot : boost::intrusive::slist_base_hook<> {
  Slot(Monitor<Sync>& pool_monitor, Handle<T> first) : monitor{pool_monitor}, handle{first} {}

  // Drops one reference. Only the last reference takes the lock. Because the count reaches zero
  // under the lock, a thread that waits in destroy cannot miss the wake-up, and cannot go on to
  // free the pool while this thread is still notifying.
  void release() {
    for (auto count = references.load(); count > 1;)
      if (references.compare_exchange_weak(count, count - 1)) return;
    std::scoped_lock lock{monitor.mutex};
    if (references.fetch_sub(1) == 1 && state == State::retiring) monitor.drained.notify_all();
  }

  Monitor<Sync>& monitor;
  Handle<T> handle;
  State state = State::free;
  typename Sync::template Atomic<std::uint32_t> references{0};
  typename Sync::template Atomic<std::uint32_t> dependents{0};
  std::unique_ptr<T> object;
};

}  // namespace verbena::pool::detail
