#pragma once

#include <atomic>

#include "os/epoll.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Says who runs the lanes: the progress thread, or the program.
//
// Without the lease, every peer has been asked to ring, and a packet wakes the progress thread. A
// program that keeps calling takes the lease. It then runs all lanes, peers ring nobody, and the
// progress thread sleeps until an alarm that the program keeps putting off.
//
// A program does not say when it stops calling, so this is the one place that infers anything from
// time. Nothing else need be undone: whatever becomes of the holder, the lease expires.
// It is short at first and while nothing moves, and grows only with steady traffic.
class Lease {
 public:
  // If it `is_off`, the progress thread has a core of its own, and never sleeps.
  Lease(Lanes& lanes, bool is_off);

  bool is_off() const { return is_off_; }
  bool is_held() const { return is_held_.load(std::memory_order_relaxed); }
  // Its holder has waited inside one of our calls, and is likely to do so again.
  bool is_for_waiting() const { return is_for_waiting_.load(std::memory_order_relaxed); }

  // For the program's threads.

  // Follows each poll. True if it has moved packets of the lanes that polls neglect.
  bool on_poll(Time now) {
    if (is_held()) [[likely]]
      return now >= next_sweep_.load(std::memory_order_relaxed) && sweep(now);
    count_poll(now);
    return false;
  }
  // Posts count towards taking it too, at the next poll.
  void on_post() {
    if (!is_held()) polls_.store(polls() + 1, std::memory_order_relaxed);
  }
  // The program may be about to sleep where we cannot see it.
  void on_cq_armed();
  // Takes or renews it, for a thread that waits inside one of our calls.
  void hold_for_waiting(Time now);
  // Gives it up, unless another thread has it.
  void release();

  // Sleeps until the lanes' activity is no longer `activity`, and no longer than the longest lease.
  // The lanes must be run afterwards.
  void sleep(std::uint64_t activity, Time now);
  // For a holder that is about to sleep on the descriptors of the peer table and the network. If it
  // returns `never`, they no longer wake the progress thread. Otherwise it says when the lanes must
  // be run, which is too soon to leave to the alarm.
  Time watch_doorbells(Time now);
  void answer_doorbells();

  // For the progress thread.

  // Readable when the peer table or, without the lease, the network needs the thread.
  int fd() const { return unmuted_.fd(); }
  // Rises with the polls and posts that are made without the lease.
  std::uint32_t polls() const { return polls_.load(std::memory_order_relaxed); }
  void expire_if_due();
  // False if the lanes have work now.
  bool prepare_to_sleep();

 private:
  [[gnu::noinline]] void count_poll(Time now);
  [[gnu::noinline]] bool sweep(Time now);
  void hold(Time now, bool is_polling);
  void set_end(Time now);
  void lengthen() { length_ = std::min(2 * length_, tuning::longest_lease); }
  void end();
  void sleep_on_futex(std::uint64_t activity, Time now);
  void sleep_on_descriptors(std::uint64_t activity, Time now);
  Time leave_to_progress_thread(Time now);
  void mute_doorbells(bool is_muted);

  Lanes& lanes_;
  Platform& platform_ = lanes_.platform();
  const bool is_off_;
  const os::Epoll unmuted_;

  Sync::Atomic<bool> is_held_{false};
  std::atomic<std::uint32_t> polls_{0};  // Threads may lose each other's counts.
  std::atomic<Time> next_sweep_{};
  std::atomic<Time> renew_at_{};
  std::atomic<bool> is_for_waiting_{false};

  Sync::Mutex mutex_;
  const ThreadState* holder_ = nullptr;
  Duration shortest_ = tuning::shortest_lease;
  Duration length_ = shortest_;
  Duration last_alarm_cost_{};
  std::uint64_t activity_ = 0;  // Of the lanes, at the last renewal.
  bool is_holder_contended_ = false;
  bool is_holder_watching_ = false;
  bool has_holder_slept_ = false;  // Since the last renewal.
  Time alarm_ = never;             // While it is held, its end.
  bool are_doorbells_muted_ = false;
};

}  // namespace verbena
