#pragma once

#include <array>

#include "progress/lease.hpp"

namespace verbena {

// Runs the lanes on a thread that is blocked waiting for a completion event, in a read of the
// channel or in poll or epoll_wait. A packet then wakes that thread directly, without going through
// the progress thread. The shim calls `next` in a loop, and does the step that it returns.
//
// This helps only while events come often, and to one thread. Otherwise the progress thread runs
// the lanes, and the call just sleeps.
class EventWaiter {
 public:
  enum class Call : std::uint8_t {
    read,  // A read of the channel. It is never told to `watch`.
    poll,
  };
  enum class Step : std::uint8_t {
    look,   // Check without sleeping, and return if there is a result.
    watch,  // Sleep on the program's descriptors together with `doorbells`.
    sleep,  // Sleep on the program's descriptors alone, until the call ends.
  };

  EventWaiter(Lanes& lanes, Lease& lease);

  Step next(Call call);
  // The descriptors to add for a `watch`. Either may be -1.
  std::array<int, 2> doorbells() const { return {lanes_.peers().fd(), lanes_.network_fd()}; }
  void end();

 private:
  Step begin(ThreadState& thread, Time now);
  bool run_lanes(ThreadState::EventWait& wait, Time now);
  bool spin(ThreadState& thread, Time now);
  Step sleep(Call call, ThreadState::EventWait& wait, Time now);
  Step leave_to_progress_thread(ThreadState::EventWait& wait);

  Lanes& lanes_;
  Lease& lease_;
  Platform& platform_ = lanes_.platform();
  // A call may outlast the engine, or be left by longjmp. So each thread records the serial number
  // of the EventWaiter that has counted it in `calls_`.
  const std::uint64_t serial_;
  Sync::Atomic<unsigned> calls_{0};
};

}  // namespace verbena
