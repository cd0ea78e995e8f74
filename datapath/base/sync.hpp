#pragma once

#include <thread>

#include "base/biased_mutex.hpp"
#include "base/futex.hpp"
#include "pool/sync.hpp"

// The one place that chooses the engine's mutex, atomic and thread types. The lab compiles the same
// sources with its schedule explorer's types instead, and so controls the order in which threads
// run.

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
