#include "device/connection_manager.hpp"

#include <thread>

#include "os/log.hpp"

namespace verbena {

void ConnectionManager::unlock() {
  if (const Time due = deadline(); due < next_run_) {
    next_run_ = due;
    inbox_.wake();
  }
  mutex_.unlock();
}

// Sockets come first, so that a listener that cannot be reached is refused.
Hold ConnectionManager::listen(shm::PortTable::Binding& binding, cm::Listener& listener) {
  const auto port = port_.current();
  Hold hold = agent_.listen(binding.service(), listener);
  lane_.update([&](Scheduler&, Links& links) {
    Link* network = links.network();
    bool is_public = network && binding.is_wildcard();
    for (const Port::GidEntry& entry : port->gids()) {
      if (!network || entry.is_empty() || !binding.covers(entry.gid)) continue;
      network->listen(entry.gid);
      is_public = true;
    }
    binding.listen(links.shm().endpoint(), is_public);
    if (is_public) network->on_new_claim();
  });
  if (binding.is_wildcard()) connector_.listen_at_new_addresses();
  return hold;
}

Time ConnectionManager::run() {
  std::scoped_lock lock{mutex_};
  const Time now = os::now();
  for (const GsiInbox::Mail& mail : inbox_.take()) {
    try {
      deliver(mail, now);
    } catch (const std::exception& error) {
      os::log(error.what());
    }
  }
  gsi_.send_waiting();
  agent_.run_timers(now);
  return next_run_ = deadline();
}

void ConnectionManager::deliver(const GsiInbox::Mail& mail, Time now) {
  const cm::Carrier carrier{mail.ring};
  if (!mail.mad)
    agent_.on_carrier_lost(carrier, now);
  else if (mail.kind == Arrival::Kind::refused)
    agent_.on_bounce(*mail.mad, cm::Bounce::nobody_listens, now);
  else if (mail.kind == Arrival::Kind::undeliverable)
    agent_.on_bounce(*mail.mad, cm::Bounce::host_unreachable, now);
  else if (mail.route.destination.is_unicast() && mail.route.source.is_unicast())
    agent_.receive(*mail.mad, {mail.route, carrier}, now);
}

Time ConnectionManager::deadline() const {
  return std::min(agent_.next_deadline(), gsi_.has_waiting() ? os::now() + 1ms : never);
}

Hold ConnectionManager::watch_device(std::function<void()> on_failure) {
  const auto entry = device_watchers_.insert(device_watchers_.end(), std::move(on_failure));
  return hold_until([this, entry] { device_watchers_.erase(entry); });
}

void ConnectionManager::on_device_failure() {
  std::scoped_lock lock{*this};
  for (const auto& tell : device_watchers_) tell();
}

void ConnectionManager::on_exit() {
  std::scoped_lock lock{*this};
  agent_.take_leave(os::now());
  gsi_.send_waiting();
}

// The lock may be this thread's, or that of one which waits for this thread's lane. Otherwise it is
// taken for good, since what the exchanges leave behind must not be touched again.
void ConnectionManager::on_interrupted_exit() {
  for (const Time limit = os::now() + 100ms; !mutex_.try_lock(); std::this_thread::sleep_for(1ms))
    if (os::now() > limit) return;
  gsi_.bypass_lane();
  agent_.take_leave(os::now());
}

}  // namespace verbena
