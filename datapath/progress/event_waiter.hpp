#pragma once

#include <array>

#include "progress/lease.hpp"

namespace verbena {

// Runs the lanes on a thread that has blocked for a completion event, be it in a read of the
// channel or in poll or epoll_wait. A packet then wakes that thread itself, and not first the
// progress thread. A call asks for steps, and does what they say, until it can return.
//
// This pays only while events come often, and to one thread. Otherwise it is left to the progress
// thread, and the call just sleeps.
class EventWaiter {
 public:
  enum class Call : std::uint8_t {
    read,  // It waits for nothing but the channel, and is never told to `watch`.
    poll,
  };
  enum class Step : std::uint8_t {
    look,   // Return if there is anything to, without sleeping.
    watch,  // Sleep on your descriptors together with `doorbells`.
    sleep,  // Sleep on your descriptors alone, to the end of the call.
  };

  EventWaiter(Lanes& lanes, Lease& lease);

  Step next(Call call);
  // Either may be -1.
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
  // A thread's call may outlast the engine, or be left by longjmp, so it says who has counted it.
  const std::uint64_t serial_;
  Sync::Atomic<unsigned> calls_{0};
};

}  // namespace verbena
