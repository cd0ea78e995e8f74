#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "progress/lease.hpp"

namespace verbena {

// Runs the lanes while the program does not hold the lease. That is how a WRITE lands in a program
// that makes no calls. It has no periodic tick: it sleeps until a doorbell, a descriptor or a timer
// wakes it.
class ProgressThread {
 public:
  // Other work that the thread does, such as running the connection manager.
  struct Job {
    int fd = -1;
    // Called when `fd` is readable, and at `due`. Returns the next `due`.
    std::function<Time(Time now)> run;
    Time due = never;
  };

  // Given a `polling_core`, the thread moves there and never sleeps. The lease must then be off.
  ProgressThread(Lanes& lanes, Lease& lease, std::vector<Job> jobs,
                 std::optional<unsigned> polling_core = {});
  ProgressThread(const ProgressThread&) = delete;
  ~ProgressThread();

  // For a program that uses events. The thread that an event wakes may need this thread's core.
  void stop_spinning() {
    if (may_spin_.load(std::memory_order_relaxed)) may_spin_ = false;
  }

  // Asks the thread to end. It takes no lock, so a signal handler may call it.
  void stop();

 private:
  void run(std::optional<unsigned> polling_core);
  // Each returns true if there may be more to do at once.
  bool run_lanes();
  bool poll_lanes();
  void wait(bool is_busy);

  Lanes& lanes_;
  Lease& lease_;
  Platform& platform_ = lanes_.platform();
  std::vector<Job> jobs_;
  os::WaitSet waits_;
  SpinBackoff spins_;
  Spin spin_;
  std::uint32_t polls_seen_ = 0;
  std::atomic<bool> may_spin_{true};
  Sync::Atomic<bool> is_stopping_{false};

  Sync::Mutex mutex_;
  Sync::Condition started_;
  bool has_started_ = false;
  Sync::Thread thread_;
};

}  // namespace verbena
