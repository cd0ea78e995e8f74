#pragma once

#include <atomic>
#include <optional>

#include "base/sync.hpp"
#include "link/shm/futex_doorbell.hpp"
#include "os/fd.hpp"

namespace verbena {

// How a lane wakes the other threads of its process.
class Wakeups {
 public:
  // Marks a program thread that may be asleep, and must be woken when a lane has been active.
  class Sleeper {
   public:
    explicit Sleeper(Wakeups& wakeups) : wakeups_{wakeups} { wakeups.sleepers_.fetch_add(1); }
    Sleeper(const Sleeper&) = delete;
    ~Sleeper() { wakeups_.sleepers_.fetch_sub(1); }

   private:
    Wakeups& wakeups_;
  };

  // A socket cannot wake a futex, so with a network link the sleepers wait on descriptors.
  Wakeups(const shm::FutexDoorbell& doorbell, bool has_network) : doorbell_{doorbell} {
    if (has_network) sleepers_fd_.emplace();
  }

  const shm::FutexDoorbell& doorbell() const { return doorbell_; }
  // Null if the sleepers wait on the futex.
  const os::EventFd* sleepers_fd() const { return sleepers_fd_ ? &*sleepers_fd_ : nullptr; }
  bool has_sleepers() const { return sleepers_.load() != 0; }
  void wake_sleepers() const {
    if (has_sleepers()) [[unlikely]]
      sleepers_fd_ ? sleepers_fd_->set() : doorbell_.ring();
  }

  // Returns true if the program holds a short lease, so that the progress thread will soon run the
  // lanes if the program makes no more calls. It also asks for the next lease to be short.
  bool ask_for_short_lease() {
    if (!is_short_lease_wanted()) is_short_lease_wanted_ = true;
    return is_lease_short_.load(std::memory_order_relaxed);
  }
  bool is_short_lease_wanted() const {
    return is_short_lease_wanted_.load(std::memory_order_relaxed);
  }
  bool take_wish_for_short_lease() { return is_short_lease_wanted_.exchange(false); }
  void set_lease_short(bool is_short) {
    is_lease_short_.store(is_short, std::memory_order_relaxed);
  }

  const os::EventFd progress_thread;

 private:
  const shm::FutexDoorbell& doorbell_;
  std::optional<os::EventFd> sleepers_fd_;
  Sync::Atomic<unsigned> sleepers_{0};
  std::atomic<bool> is_lease_short_{false};
  std::atomic<bool> is_short_lease_wanted_{false};
};

}  // namespace verbena
