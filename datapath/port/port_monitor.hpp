#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/sync.hpp"
#include "link/link.hpp"
#include "objects/event.hpp"
#include "port/host.hpp"
#include "port/port.hpp"

namespace verbena {

// Keeps the port in step with the host's interfaces, and raises its events.
class PortMonitor {
 public:
  // `on_change` runs before the events are raised.
  PortMonitor(Config config, std::function<void(const Port&)> on_change);

  // Readable when `current` has something to catch up on.
  int fd() const { return watch_.fd(); }
  // The port as it is now. It may call `on_change`, so the caller must hold no lane.
  std::shared_ptr<const Port> current();

  // Calls `on_change` with the port as it stands, for whatever was made after the monitor.
  void announce();
  void set_enabled(bool is_enabled);
  // Asks the link for its carrier, and says when to ask next.
  Time follow(const Link* network, Time now);
  void raise_device_fatal();

  // Port and device events go to every context, for as long as it lives.
  void subscribe(std::weak_ptr<EventSink> sink);

 private:
  void change_to(const std::shared_ptr<const Port>& next);
  void raise(ibv_event_type type, std::uint64_t element = only_port) const;

  const Config config_;
  const std::function<void(const Port&)> on_change_;
  const HostWatch watch_;  // Before the port, so that no change falls between the two.
  Sync::Mutex mutex_;
  std::shared_ptr<const Port> port_;
  std::vector<std::weak_ptr<EventSink>> sinks_;
};

}  // namespace verbena
