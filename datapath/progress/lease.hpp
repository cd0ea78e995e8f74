#pragma once

#include <atomic>

#include "os/epoll.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Decides who runs the lanes: the progress thread, or the program.
//
// While the program does not hold the lease, the progress thread sleeps, and a peer rings its
// doorbell for the next packet. A program that keeps calling takes the lease, and then runs all
// lanes itself. Peers then ring only if a packet stays unread, and the progress thread sleeps until
// an alarm that the program keeps postponing.
//
// A program does not say when it stops calling, so the lease simply expires, whatever has become of
// its holder. It is short at first and while there is no traffic, and grows only with steady
// traffic.
class Lease {
 public:
  // With `is_off`, the lease is never taken: the progress thread has its own core, and never
  // sleeps.
  Lease(Lanes& lanes, bool is_off);

  bool is_off() const { return is_off_; }
  bool is_held() const { return is_held_.load(std::memory_order_relaxed); }
  // True if the holder took the lease while blocked in a call that we see, and so is likely to
  // block there again.
  bool is_for_waiting() const { return is_for_waiting_.load(std::memory_order_relaxed); }

  // For the program's threads.

  // Called after each poll. Returns true if it has moved packets on a lane that nobody polls.
  bool on_poll(Time now) {
    if (is_held()) [[likely]]
      return now >= next_sweep_.load(std::memory_order_relaxed) && sweep(now);
    count_poll(now);
    return false;
  }
  // Posts count as polls, but the lease is taken only at the next real poll.
  void on_post() {
    if (!is_held()) polls_.store(polls() + 1, std::memory_order_relaxed);
  }
  // After arming a CQ, the program may go to sleep in a call that we cannot see.
  void on_cq_armed();
  // Takes or renews the lease, for a thread that is blocked in a call that we see.
  void hold_for_waiting(Time now);
  // Gives up the lease, unless another thread is polling under it.
  void release();

  // Sleeps until `Lanes::activity` differs from `activity`, and for at most the longest lease. The
  // caller must run the lanes afterwards.
  void sleep(std::uint64_t activity, Time now);
  // For a holder that is about to sleep on the descriptors of the peer table and the network link.
  // If this returns `never`, those descriptors no longer wake the progress thread. Otherwise it
  // returns a time before the alarm at which the lanes must run. `answer_doorbells` must follow in
  // either case.
  Time watch_doorbells(Time now);
  void answer_doorbells();

  // For the progress thread.

  // Readable when the progress thread must serve the peer table, or the network link while the
  // lease is not held.
  int fd() const { return unmuted_.fd(); }
  // Counts the polls and posts that are made while the lease is not held.
  std::uint32_t polls() const { return polls_.load(std::memory_order_relaxed); }
  void expire_if_due();
  // Returns false if the lanes have work now, so that the thread must not sleep.
  bool prepare_to_sleep();
  // For when packets keep coming. Returns false if the program has taken over the lanes.
  bool prepare_to_stay_awake();

 private:
  [[gnu::noinline]] void count_poll(Time now);
  [[gnu::noinline]] bool sweep(Time now);
  void hold(Time now, bool is_polling);
  Duration renewal_margin(bool is_polling) const;
  void set_end(Time now, Duration margin);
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
  // It is not incremented atomically, as a lost count does no harm.
  std::atomic<std::uint32_t> polls_{0};
  std::atomic<Time> next_sweep_{};
  std::atomic<Time> renew_at_{};
  std::atomic<bool> is_for_waiting_{false};

  Sync::Mutex mutex_;
  const ThreadState* holder_ = nullptr;
  Duration shortest_ = tuning::shortest_lease;
  Duration length_ = shortest_;
  Duration last_alarm_cost_{};
  std::uint64_t activity_ = 0;  // `Lanes::activity` at the last renewal.
  bool is_holder_contended_ = false;
  bool is_holder_watching_ = false;
  bool has_holder_slept_ = false;  // Since the last renewal.
  Time alarm_ = never;             // While the lease is held, this is when it expires.
  bool are_doorbells_muted_ = false;
};

}  // namespace verbena
