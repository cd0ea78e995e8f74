#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace verbena::pool {

// All the synchronisation primitives that the pool uses. A test can substitute its own types, and
// so control the thread schedule of the production code.
struct StdSync {
  using Mutex = std::mutex;
  using Condition = std::condition_variable;
  template <class T>
  using Atomic = std::atomic<T>;
};

}  // namespace verbena::pool
