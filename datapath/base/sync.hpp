#pragma once

#include <thread>

#include "base/biased_mutex.hpp"
#include "base/futex.hpp"
#include "pool/sync.hpp"

// The one place that chooses how the engine's threads meet. The lab compiles the same sources with
// its explorer's types, and so controls their schedule.

#ifdef VERBENA_SYNC_HEADER
#include VERBENA_SYNC_HEADER
#else
namespace verbena {

struct Sync : pool::StdSync {
  using BiasedMutex = verbena::BiasedMutex<LinuxFutex>;
  using Thread = std::thread;
};

}  // namespace verbena
#endif
