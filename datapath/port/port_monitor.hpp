#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "base/sync.hpp"
#include "link/link.hpp"
#include "objects/event.hpp"
#include "port/host.hpp"
#include "port/port.hpp"

namespace verbena {

// Keeps the Port up to date with the host's interfaces. Each change raises its async events.
class PortMonitor {
 public:
  // `on_change` is called for each change, before the async events are raised.
  PortMonitor(Config config, std::function<void(const Port&)> on_change);

  // This descriptor is readable when there are changes that `current` has not applied yet.
  int fd() const { return watch_ ? watch_->fd() : -1; }
  // Applies pending changes and returns the port. This may call `on_change`, so the caller must not
  // hold a lane's lock.
  std::shared_ptr<const Port> current();

  // Calls `on_change` with the current port, to initialise objects that were constructed after the
  // monitor.
  void announce();
  void set_enabled(bool is_enabled);
  // Polls the link's carrier state. Returns the time at which to poll it next.
  Time follow(const Link* network, Time now);
  void raise_device_fatal();

  // Adds a context's event queue. It gets every port and device event for as long as it lives.
  void subscribe(std::weak_ptr<EventSink> sink);

 private:
  void change_to(const std::shared_ptr<const Port>& next);
  void raise(ibv_event_type type, std::uint64_t element = only_port) const;

  const Config config_;
  const std::function<void(const Port&)> on_change_;
  // It is constructed before `port_`, so that no change is missed in between.
  const std::optional<HostWatch> watch_;
  Sync::Mutex mutex_;
  std::shared_ptr<const Port> port_;
  std::vector<std::weak_ptr<EventSink>> sinks_;
};

}  // namespace verbena
