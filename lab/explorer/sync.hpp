#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>

#include "base/biased_mutex.hpp"

// The explorer's replacements for the standard synchronisation primitives. Each operation is a
// scheduling point, at which another thread may run.

namespace verbena::explorer {

class Mutex {
 public:
  void lock();
  bool try_lock();
  void unlock();

 private:
  friend class Condition;
  bool is_held_ = false;
};

class Condition {
 public:
  template <class Lock>
  void wait(Lock& lock, const std::function<bool()>& is_done) {
    while (!is_done()) sleep(*lock.mutex(), is_done);
  }
  void notify_all();

 private:
  void sleep(Mutex& mutex, const std::function<bool()>& is_done);

  unsigned notifications_ = 0;
};

// Yields, and then shows the operation in the timeline.
void before_atomic(std::string_view operation);

// Every memory order is treated as sequentially consistent.
template <class T>
class Atomic {
 public:
  using Order = std::memory_order;

  constexpr Atomic(T value = {}) : value_{value} {}
  Atomic(const Atomic&) = delete;

  T load(Order /*order*/ = {}) const {
    before_atomic("load");
    return value_;
  }
  T exchange(T value, Order /*order*/ = {}) {
    return update("exchange", [&](T) { return value; });
  }
  void store(T value, Order /*order*/ = {}) {
    update("store", [&](T) { return value; });
  }
  T fetch_add(T n, Order /*order*/ = {}) {
    return update("add", [&](T old) { return old + n; });
  }
  T fetch_sub(T n, Order /*order*/ = {}) {
    return update("subtract", [&](T old) { return old - n; });
  }
  T fetch_or(T n, Order /*order*/ = {}) {
    return update("or", [&](T old) { return old | n; });
  }
  bool compare_exchange_weak(T& expected, T wanted) {
    const T found =
        update("compare and swap", [&](T old) { return old == expected ? wanted : old; });
    return std::exchange(expected, found) == found;
  }

  bool compare_exchange_strong(T& expected, T wanted, Order /*order*/) {
    return compare_exchange_weak(expected, wanted);
  }
  // Reads the value without a scheduling point.
  T peek() const { return value_; }

  operator T() const { return load(); }
  Atomic& operator=(T value) {
    store(value);
    return *this;
  }

 private:
  template <class Change>
  T update(std::string_view operation, Change change) {
    before_atomic(operation);
    return std::exchange(value_, change(value_));
  }

  T value_;
};

class Thread {
 public:
  Thread() = default;
  explicit Thread(std::function<void()> body, std::string_view name = "progress");

  void join() const;

 private:
  std::uint32_t number_ = 0;
};

// The primitives that the engine's BiasedMutex uses. The lock becomes biased after very few
// acquisitions, so that even short scenarios have a bias owner.
struct Futex {
  template <class T>
  using Atomic = explorer::Atomic<T>;
  struct Word : Atomic<std::uint32_t> {
    using Atomic<std::uint32_t>::Atomic;
    unsigned sleepers = 0;
    unsigned wakes = 0;  // Wake-ups that no sleeper has consumed yet.
  };

  static constexpr std::uint32_t locks_for_bias = 2;

  static void wait_while(Word& word, std::uint32_t value);
  static void wake_one(Word& word);
  static void fence_all_threads() {}
  static const void* this_thread();
  static bool may_bias_to_this_thread() { return true; }
};

struct Sync {
  using Mutex = explorer::Mutex;
  using BiasedMutex = verbena::BiasedMutex<Futex>;
  using Condition = explorer::Condition;
  template <class T>
  using Atomic = explorer::Atomic<T>;
  using Thread = explorer::Thread;
};

}  // namespace verbena::explorer
