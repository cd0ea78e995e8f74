#pragma once

#include <boost/intrusive/slist_hook.hpp>

#include <cstdint>
#include <memory>
#include <mutex>

#include "handle.hpp"

namespace verbena::pool::detail {

// A slot moves through these in order. Only a failed create and a modify step back.
enum class State : std::uint8_t { free, reserved, published, retiring };

// One per pool. The mutex covers the state and handle of every slot.
template <class Sync>
struct Monitor {
  typename Sync::Mutex mutex;
  typename Sync::Condition drained;
};

template <class T, class Sync>
struct Slot : boost::intrusive::slist_base_hook<> {
  Slot(Monitor<Sync>& pool_monitor, Handle<T> first) : monitor{pool_monitor}, handle{first} {}

  // Only the last reference takes the lock. Reaching zero under it means that a destroyer cannot
  // miss the wake-up, nor go on to free the pool while this thread is still notifying.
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
