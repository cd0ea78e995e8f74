#pragma once

#include <span>

#include "base/time.hpp"
#include "link/shm/futex_doorbell.hpp"
#include "os/wait_set.hpp"
#include "progress/thread_state.hpp"

namespace verbena {

// The clock, the waits and the scheduler of one process. The progress layer reaches them only
// through this, so that the simulation and the explorer can run it as it ships.
class Platform {
 public:
  Platform() = default;
  Platform(const Platform&) = delete;
  virtual ~Platform() = default;

  virtual Time now() = 0;
  virtual ThreadState& this_thread() = 0;
  // Whether the calling thread has lately had to wait for a processor.
  virtual bool is_contended(Time now) = 0;
  virtual void yield() = 0;

  // Any thread may set the progress thread's alarm. Each setting replaces the last, and fires once.
  virtual void set_alarm(Time time) = 0;
  virtual void wait_or_alarm(os::WaitSet& waits) = 0;
  virtual void wait(std::span<pollfd> fds, Time deadline) = 0;
  virtual void wait(const shm::FutexDoorbell& doorbell, std::uint32_t seen, Time deadline) = 0;

  // The progress thread calls `place_progress_thread` as it starts, to set its affinity. After that
  // a program thread may call `raise_progress_thread`, so that it cannot starve the progress thread
  // even if it is real-time.
  virtual void place_progress_thread() {}
  virtual void raise_progress_thread() {}
};

}  // namespace verbena
