#include "engine/switchboard.hpp"

#include "base/error.hpp"

namespace verbena {

bool GsiInbox::put(const Mail& mail) {
  constexpr std::size_t most = 1 << 14;
  std::scoped_lock lock{mutex_};
  if (mail.mad && waiting_.size() >= most) return false;
  waiting_.push_back(mail);
  if (waiting_.size() == 1) wake();
  return true;
}

std::vector<GsiInbox::Mail> GsiInbox::take() {
  std::scoped_lock lock{mutex_};
  ready_.clear();
  return std::exchange(waiting_, {});
}

shm::Endpoint addressee_of(const wire::Mad& mad, shm::Registry& registry, bool from_network) {
  if (!mad.ip()) return registry.find(mad.recipient);
  return registry.ports().listener_of(*mad.service(), mad.ip()->destination, from_network);
}

void Switchboard::take(const Arrival& arrival, const wire::Packet& packet, Link& link,
                       World& world) {
  std::optional<wire::Mad> mad;
  if (packet.bth.destination == wire::gsi_qpn && !(mad = parse_mad(packet))) {
    ++link.counters().malformed_pkts;
    return;
  }

  if (&link == network_ && arrival.kind == Arrival::Kind::direct) {
    const shm::Endpoint owner =
        mad ? addressee_of(*mad, registry_, true) : registry_.find(packet.bth.destination);
    if (owner != shm::Endpoint::none && owner != shm_.endpoint()) {
      return relay(arrival, owner, world);
    }
  }

  const std::uint32_t ring = arrival.kind == Arrival::Kind::direct ? arrival.ring : 0;
  if (!mad || !inbox_ || !inbox_->put({mad, arrival.kind, arrival.route, ring}))
    ++world.counters.stray_pkts;
}

void Switchboard::relay(const Arrival& arrival, shm::Endpoint owner, World& world) {
  network_->on_misdelivery();
  try {
    shm_.relay(arrival, owner, world.now);
    ++world.counters.relayed_pkts;
  } catch (const Error&) {  // The rest of the burst must still be delivered.
    ++shm_.counters().send_err;
  }
}

void Switchboard::on_ring_closed(std::uint32_t ring) {
  if (inbox_) inbox_->put({.ring = ring});
}

}  // namespace verbena
