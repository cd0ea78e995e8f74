#pragma once

#include <vector>

#include "engine/connection_manager.hpp"
#include "engine/control.hpp"
#include "engine/lane.hpp"
#include "engine/port_monitor.hpp"
#include "objects/cq.hpp"
#include "os/wait_set.hpp"

namespace verbena {

// The thread that runs the lanes which the program does not, watches the port, runs the
// connection manager, and answers the `verbena` command.
//
// Polling holds a lease on a lane. While it does, this thread keeps off the lane's lock and dozes
// on a slow tick, and peers ring no doorbell. When the lease lapses, or a CQ is armed, the thread
// takes over: it runs the lane, spins briefly, and then sleeps with no tick until there is work.
// Given a core to poll on, it never sleeps, and leases are brief.
class Background {
 public:
  Background(const Lanes& lanes, const ArmedCount& armed_cqs, const os::EventFd& alarm,
             PortMonitor& port, ConnectionManager& cm, const Control& control,
             std::optional<unsigned> polling_core);
  Background(const Background&) = delete;
  ~Background();

  // The program may be about to sleep, so its leases end now.
  void on_cq_armed() const;

 private:
  struct Watch {
    Lane* lane = nullptr;
    Time last_poll{};
    Time last_nap{};
    Duration lease{};
    bool leased = false;
  };

  void step();
  Duration lease_of(const Watch& watch, Time now) const;
  void update_leases(Time now);
  void on_progress(const Watch& watch, Time now);
  bool prepare_to_sleep(Time now);
  void wait();

  const ArmedCount& armed_cqs_;
  const os::EventFd& alarm_;
  PortMonitor& port_;
  ConnectionManager& cm_;
  const Control& control_;
  const std::optional<unsigned> polling_core_;
  Time cm_due_ = never;
  Time carrier_due_{};
  std::vector<Watch> watches_;
  os::WaitSet waits_;
  Time spin_until_{};
  Time next_look_{};
  Sync::Atomic<bool> dozing_{false};
  Sync::Atomic<bool> stopping_{false};
  Sync::Thread thread_;
};

}  // namespace verbena
