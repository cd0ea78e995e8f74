#pragma once

#include <atomic>
#include <cstdint>

#include "base/tuning.hpp"

namespace verbena {

// What a BiasedMutex needs of the kernel and of the thread.
struct LinuxFutex {
  template <class T>
  using Atomic = std::atomic<T>;
  using Word = std::atomic<std::uint32_t>;

  static constexpr std::uint32_t locks_for_bias = tuning::locks_for_bias;

  static void wait_while(Word& word, std::uint32_t value);
  static void wake_one(Word& word);
  // Puts a fence into each running thread of the process.
  static void fence_all_threads();

  // If a later thread gets the same, it takes over the favour, which does no harm.
  static const void* this_thread() { return __builtin_thread_pointer(); }
  static bool may_bias_to_this_thread();
  // The calling thread never becomes a favourite, which leaves the place to the program's.
  static void stand_aside();
};

}  // namespace verbena
