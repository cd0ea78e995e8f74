#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace verbena::pool {

// Every way in which the pool's threads can meet. A test substitutes types of its own, and so
// controls the schedule of the code that ships.
struct StdSync {
  using Mutex = std::mutex;
  using Condition = std::condition_variable;
  template <class T>
  using Atomic = std::atomic<T>;
};

}  // namespace verbena::pool
