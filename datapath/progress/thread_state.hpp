#pragma once

#include <cstdint>

#include "base/time.hpp"
#include "progress/spin_backoff.hpp"

namespace verbena {

// What the progress layer remembers of one of the program's threads.
struct ThreadState {
  // A run of polls that have found nothing.
  struct IdlePolls {
    std::uint64_t count = 0;
    Time first{};
    Time last{};
    // When this CQ is polled again, the thread has been through all of its CQs.
    const void* marked_cq = nullptr;
    std::uint64_t activity = 0;  // `Lanes::activity` when that CQ was last polled.
    Spin spin;
  };

  // One blocking call that waits for completion events.
  struct EventWait {
    std::uint64_t waiter = 0;  // The serial number of the EventWaiter, or 0 outside a call.
    Time start{};
    bool runs_lanes = false;
    Spin spin;
    bool is_watching_doorbells = false;
    std::uint64_t activity = 0;  // `Lanes::activity` before the caller last looked for an event.
  };

  bool has_just_completed = false;  // The thread's last poll has returned a completion.
  IdlePolls idle;
  Time sends_until{};  // When a UC or UD sender next yields.
  Time no_yield_until{};
  // After a sleep that has brought nothing, a poller does not sleep again before this.
  Time awake_until{};
  Duration time_awake{};
  EventWait wait;
  // The thread has read an event or waited for one, and has not busy-polled for long since.
  bool uses_events = false;
  bool was_last_wait_short = true;
  SpinBackoff spins;
};

}  // namespace verbena
