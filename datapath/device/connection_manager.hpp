#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "cm/agent.hpp"
#include "device/connector.hpp"
#include "device/gsi.hpp"
#include "dispatch/gsi_inbox.hpp"

namespace verbena {

// Gives the CM's agent its lock, its clock and its links. The program's threads act on it while
// they hold the lock, which is taken before the port's and the lanes'. The progress thread brings
// it messages and runs its timers, so connections make progress whatever the program does.
class ConnectionManager {
 public:
  ConnectionManager(Lane& lane, Connector& connector, fabric::Registry& registry, PortMonitor& port,
                    GsiInbox& inbox)
      : lane_{lane},
        connector_{connector},
        registry_{registry},
        port_{port},
        inbox_{inbox},
        gsi_{lane, registry, port} {}

  void lock() { mutex_.lock(); }
  void unlock();

  // These need the lock.
  cm::Agent& agent() { return agent_; }
  fabric::PortTable& ports() { return registry_.ports(); }
  // Has the requests for a port brought to the listener, while the hold and the binding last.
  Registration listen(fabric::PortTable::Binding& binding, cm::Listener& listener);
  Registration watch_device(std::function<void()> on_failure);

  // For the progress thread, which must run it when this is readable, or at the time it returned.
  int fd() const { return inbox_.fd(); }
  Time run();

  void on_device_failure();
  void on_exit();
  void on_interrupted_exit();

 private:
  void deliver(const GsiInbox::Mail& received, Time now);
  Time deadline() const;

  Lane& lane_;
  Connector& connector_;
  fabric::Registry& registry_;
  PortMonitor& port_;
  GsiInbox& inbox_;
  Sync::Mutex mutex_;
  Gsi gsi_;
  cm::Agent agent_{gsi_};
  Time next_run_ = never;
  std::list<std::function<void()>> device_watchers_;
};

}  // namespace verbena
