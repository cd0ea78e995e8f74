#pragma once

#include <memory>
#include <vector>

#include "progress/lane.hpp"

namespace verbena {

// All lanes of a process.
class Lanes {
 public:
  Lanes(const Lane::Shared& shared, std::vector<Lane::Wiring> wirings);

  std::size_t size() const { return lanes_.size(); }
  Lane* operator[](std::size_t number) const { return lanes_[number].get(); }
  Lane* front() const { return lanes_.front().get(); }
  auto begin() const { return lanes_.begin(); }
  auto end() const { return lanes_.end(); }

  Platform& platform() const { return platform_; }
  shm::PeerTable& peers() const { return peers_; }
  Wakeups& wakeups() { return wakeups_; }
  // The descriptor that the network links share, or -1.
  int network_fd() const { return front()->network() ? front()->network()->fd() : -1; }

  // Each of these calls the Lane function of the same name on every lane.
  bool try_run(Time now) const;
  bool run(Time now) const;
  std::uint64_t activity() const;
  Time prepare_to_sleep(Doorbell doorbell, Time now) const;
  Time leave_to_progress_thread(Time now) const;
  void take_over(bool is_polling) const;
  void stop_watching_network() const;
  bool is_any_in_use() const;

  // Runs the lanes that no thread has polled recently.
  bool run_neglected(Time now) const;
  // Stops all lanes for good, and waits for the runs that are under way. The wait is brief, since
  // the caller is a signal handler, which may have interrupted one of those runs.
  void halt();

 private:
  Platform& platform_;
  shm::PeerTable& peers_;
  Wakeups wakeups_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  bool is_halted_ = false;
};

}  // namespace verbena
