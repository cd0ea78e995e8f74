#pragma once

#include <atomic>
#include <cstdint>

#include "base/tuning.hpp"

namespace verbena {

// The system calls and the thread identity that BiasedMutex is built on.
struct LinuxFutex {
  template <class T>
  using Atomic = std::atomic<T>;
  using Word = std::atomic<std::uint32_t>;

  static constexpr std::uint32_t locks_for_bias = tuning::locks_for_bias;

  static void wait_while(Word& word, std::uint32_t value);
  static void wake_one(Word& word);
  // Runs a memory fence in every running thread of the process, using membarrier.
  static void fence_all_threads();

  // Identifies the calling thread. A new thread may get the ID of one that has exited, and then
  // inherits its bias, which is harmless.
  static const void* this_thread() { return __builtin_thread_pointer(); }
  static bool may_bias_to_this_thread();
  // Stops the calling thread from ever becoming a bias owner. Our own threads call this, so that
  // the bias stays available for the program's threads.
  static void decline_bias();
};

}  // namespace verbena
