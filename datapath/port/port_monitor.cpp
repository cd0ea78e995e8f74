#include "port/port_monitor.hpp"

#include "base/tuning.hpp"

namespace verbena {

PortMonitor::PortMonitor(Config config, std::function<void(const Port&)> on_change)
    : config_{std::move(config)},
      on_change_{std::move(on_change)},
      watch_{config_.is_isolated ? std::nullopt : std::make_optional<HostWatch>()},
      port_{std::make_shared<Port>(config_, host_interfaces())} {}

std::shared_ptr<const Port> PortMonitor::current() {
  std::scoped_lock lock{mutex_};
  if (!watch_ || !watch_->take_changes()) return port_;

  const auto next = std::make_shared<Port>(*port_);
  next->follow(config_, host_interfaces());
  change_to(next);
  return port_;
}

void PortMonitor::set_enabled(bool is_enabled) {
  std::scoped_lock lock{mutex_};
  const auto next = std::make_shared<Port>(*port_);
  next->set_enabled(is_enabled);
  change_to(next);
}

Time PortMonitor::follow(const Link* network, Time now) {
  const std::optional<bool> carrier = network ? network->carrier() : std::nullopt;
  if (!carrier) return never;
  std::scoped_lock lock{mutex_};
  if (*carrier != port_->has_carrier()) {
    const auto next = std::make_shared<Port>(*port_);
    next->set_carrier(*carrier);
    change_to(next);
  }
  // Not every DPDK driver reports a change of its link, so we poll for one.
  return now + 4 * tuning::longest_nic_sleep;
}

void PortMonitor::raise_device_fatal() {
  std::scoped_lock lock{mutex_};
  raise(IBV_EVENT_DEVICE_FATAL, 0);
}

void PortMonitor::change_to(const std::shared_ptr<const Port>& next) {
  const auto before = std::exchange(port_, next);
  on_change_(*next);
  if (next->is_active() != before->is_active())
    raise(next->is_active() ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
  if (next->gids() != before->gids()) raise(IBV_EVENT_GID_CHANGE);
  if (next->lid() != before->lid()) raise(IBV_EVENT_LID_CHANGE);
}

void PortMonitor::announce() {
  std::scoped_lock lock{mutex_};
  on_change_(*port_);
}

void PortMonitor::subscribe(std::weak_ptr<EventSink> sink) {
  std::scoped_lock lock{mutex_};
  std::erase_if(sinks_, [](const auto& one) { return one.expired(); });
  sinks_.push_back(std::move(sink));
}

void PortMonitor::raise(ibv_event_type type, std::uint64_t element) const {
  for (const auto& sink : sinks_) Listener{sink.lock(), element}.raise(type);
}

}  // namespace verbena
