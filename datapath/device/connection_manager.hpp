#pragma once

#include <list>
#include <mutex>

#include "cm/agent.hpp"
#include "device/cm_id.hpp"
#include "device/connector.hpp"
#include "device/gsi.hpp"
#include "dispatch/gsi_inbox.hpp"

namespace verbena {

// Runs the cm::Agent, which has no lock, clock or links of its own. The program's threads call the
// agent while they hold this object's lock, which comes before the port's and the lanes' in the
// lock order. The progress thread delivers MADs to the agent and runs its timers, so connections
// make progress whatever the program does.
class ConnectionManager {
 public:
  ConnectionManager(Lanes& lanes, Connector& connector, fabric::Registry& registry,
                    PortMonitor& port, GsiInbox& inbox)
      : lanes_{lanes},
        connector_{connector},
        registry_{registry},
        port_{port},
        inbox_{inbox},
        gsi_{*lanes.front(), registry, port} {}

  void lock() { mutex_.lock(); }
  void unlock();

  // The caller of the next four functions must hold the lock.
  cm::Agent& agent() { return agent_; }
  fabric::PortTable& ports() { return registry_.ports(); }
  // Delivers the connection requests for a port to `listener`, for as long as both the returned
  // Registration and the binding live.
  Registration listen(fabric::PortTable::Binding& binding, cm::Listener& listener);
  Registration add(CmId& id);

  std::vector<CmId::Summary> ids();
  CmCounters counters();

  // The progress thread must call `run` when this descriptor is readable, and at the time that the
  // last `run` returned.
  int fd() const { return inbox_.fd(); }
  Time run();

  void on_device_failure();
  void on_exit();
  void on_interrupted_exit();

 private:
  void deliver(const GsiInbox::Mail& received, Time now);
  Time deadline() const;

  Lanes& lanes_;
  Connector& connector_;
  fabric::Registry& registry_;
  PortMonitor& port_;
  GsiInbox& inbox_;
  Sync::Mutex mutex_;
  Gsi gsi_;
  cm::Agent agent_{gsi_};
  Time next_run_ = never;
  std::list<CmId*> ids_;
};

}  // namespace verbena
