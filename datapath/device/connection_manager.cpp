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

// The sockets are opened before the listener is published in the registry. So if the network could
// not reach the listener, the call fails.
Registration ConnectionManager::listen(fabric::PortTable::Binding& binding,
                                       cm::Listener& listener) {
  const auto port = port_.current();
  Registration registration = agent_.listen(binding.service(), listener);
  lanes_.front()->update([&](Scheduler&, Links& links) {
    Link* network = links.network();
    bool is_public = network && binding.is_wildcard();
    for (const Port::GidEntry& entry : port->gids()) {
      if (!network || !entry.is_address() || !binding.covers(entry.gid)) continue;
      network->listen(entry.gid);
      is_public = true;
    }
    binding.listen(links.shm().endpoint(), is_public);
    if (is_public) network->on_new_listener();
  });
  if (binding.is_wildcard()) connector_.listen_at_new_addresses();
  return registration;
}

Time ConnectionManager::run() {
  std::scoped_lock lock{mutex_};
  const Time now = os::now();
  const std::vector<GsiInbox::Mail> mail = inbox_.take();
  // A peer's last ACK and its DREQ may come to different lanes. The program must not see the
  // disconnect first, or it would flush a request that has succeeded.
  if (!mail.empty()) lanes_.run(now);
  for (const GsiInbox::Mail& received : mail) {
    try {
      deliver(received, now);
    } catch (const std::exception& error) {
      os::log(error.what());
    }
  }
  gsi_.send_waiting();
  agent_.run_timers(now);
  return next_run_ = deadline();
}

void ConnectionManager::deliver(const GsiInbox::Mail& received, Time now) {
  const cm::RingId ring{received.ring};
  if (!received.mad)
    agent_.on_ring_closed(ring, now);
  else if (received.kind == Arrival::Kind::refused)
    agent_.on_icmp_error(*received.mad, cm::IcmpError::nobody_listens, now);
  else if (received.kind == Arrival::Kind::undeliverable)
    agent_.on_icmp_error(*received.mad, cm::IcmpError::host_unreachable, now);
  else if (received.route.destination.is_unicast() && received.route.source.is_unicast())
    agent_.receive(*received.mad, {received.route, ring}, now);
}

Time ConnectionManager::deadline() const {
  return std::min(agent_.next_deadline(), gsi_.has_waiting() ? os::now() + 1ms : never);
}

Registration ConnectionManager::add(CmId& id) {
  const auto entry = ids_.insert(ids_.end(), &id);
  return Registration{[this, entry] { ids_.erase(entry); }};
}

std::vector<CmId::Summary> ConnectionManager::ids() {
  std::scoped_lock lock{mutex_};
  std::vector<CmId::Summary> summaries;
  for (const CmId* id : ids_) summaries.push_back(id->summary());
  return summaries;
}

CmCounters ConnectionManager::counters() {
  std::scoped_lock lock{mutex_};
  return gsi_.counters;
}

void ConnectionManager::on_device_failure() {
  std::scoped_lock lock{*this};
  for (CmId* id : ids_) id->on_device_failure();
}

void ConnectionManager::on_exit() {
  std::scoped_lock lock{*this};
  agent_.notify_peer_of_close(os::now());
  gsi_.send_waiting();
}

// The lock may never become free: the interrupted thread may hold it, or its holder may be waiting
// for a lane that the interrupted thread holds. So this gives up after a timeout. If it does get
// the lock it never unlocks, because the state that the exchanges leave behind must not be used
// again.
void ConnectionManager::on_interrupted_exit() {
  for (const Time limit = os::now() + 100ms; !mutex_.try_lock(); std::this_thread::sleep_for(1ms))
    if (os::now() > limit) return;
  gsi_.bypass_lane();
  agent_.notify_peer_of_close(os::now());
}

}  // namespace verbena
