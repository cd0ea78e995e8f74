#include "link/shm/shm_link.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/tuning.hpp"
#include "fabric/outsiders.hpp"
#include "link/shm/sanitizer.hpp"
#include "os/uncancellable.hpp"

namespace verbena::shm {
namespace {

using tuning::receive_burst;

// This marker precedes a relayed packet. Its first byte is not a valid opcode.
constexpr std::array<std::byte, relay_mark_size> relay_mark{std::byte{0xff}};
// A ring that is used for relaying belongs to no connection whose end would close it. So it is
// closed after it has been unused for at least this long.
constexpr Duration relay_lifetime = 10s;

// Whether a record is just a packet, with no relay mark before it and no GRH after it.
bool is_bare_packet(std::byte opcode) {
  return opcode != relay_mark[0] &&
         service_of(static_cast<wire::Opcode>(opcode)) != wire::Service::ud;
}

}  // namespace

Arrival arrival_of(Bytes record, std::uint32_t ring) {
  const std::byte opcode = record[0];
  if (is_bare_packet(opcode)) return {record};
  const std::size_t start = opcode == relay_mark[0] ? relay_mark.size() : 0;

  wire::Grh grh;  // NOLINT(*-member-init): set before it is read.
  if (record.size() < start + grh.size()) return {};
  std::ranges::copy(record.last(grh.size()), grh.begin());
  const auto route = wire::parse_grh(grh);
  if (!route) return {};
  return {record.first(record.size() - grh.size()).subspan(start), *route,
          start == 0 ? Arrival::Kind::direct : Arrival::Kind::relayed, ring};
}

// A path to one QP on this host, through the ring to that QP's lane.
class ShmLink::ShmPath final : public LinkPath {
 public:
  ShmPath(ShmLink& link, std::shared_ptr<Outbound> ring, wire::Qpn peer,
          std::optional<wire::Grh> grh = {})
      : link_{link}, outbound_{std::move(ring)}, peer_{peer}, grh_{grh} {}
  ShmPath(const ShmPath&) = delete;
  ~ShmPath() override {
    if (!grh_) outbound_->withdraw_receipts(peer_);
  }

  [[gnu::flatten]] std::size_t lend(std::span<wire::Buffer> buffers) override {
    if (outbound_->is_paused(peer_)) [[unlikely]]
      return 0;
    const bool is_in_unread_list = outbound_->is_linked();
    if (!is_in_unread_list) link_.unread_.push_back(*outbound_);
    const std::size_t lent = outbound_->lend(buffers, grh_ ? Bytes{*grh_} : Bytes{});
    waits_for_ = outbound_->position();
    return lent;
  }

  // The window is large because the real limit is the ring, which pushes back when it is full.
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return 1U << 14; }
  wire::PathTraits traits() const override {
    return {.can_be_overrun = false,
            .may_lose = !outbound_->is_lossless(),
            .wants_streaming = outbound_->wants_streaming()};
  }
  void leave_receipt(wire::Qpn responder, wire::Psn psn) override {
    outbound_->leave_receipt({peer_, responder, psn});
  }
  void publish() override { outbound_->publish(); }
  bool allows_batching() override { return outbound_->allows_batching(); }

  bool is_waiting_for_peer() override { return outbound_->is_unread_by_live_peer(waits_for_); }
  bool ends_in_this_process() const override {
    return process_of(outbound_->reader()) == link_.peers_.id();
  }

 private:
  ShmLink& link_;
  std::shared_ptr<Outbound> outbound_;
  const wire::Qpn peer_;
  const std::optional<wire::Grh> grh_;
  // The ring position after our last packet, or after the packets that left no room for it.
  std::uint64_t waits_for_ = 0;
};

ShmLink::ShmLink(fabric::Registry& registry, PeerTable& peers, unsigned lane)
    : registry_{registry}, peers_{peers}, endpoint_{endpoint_of(peers.id(), lane)} {
  arrivals_.reserve(receive_burst);
}

bool ShmLink::request_doorbell(Doorbell doorbell) {
  for (Outbound& ring : unread_) ring.ring_doorbell_if_owed();
  const bool is_idle = std::ranges::all_of(
      inbound_, [&](Inbound& inbound) { return inbound.request_doorbell(doorbell); });
  needs_review_ = needs_review_ || !is_idle;  // A ring may have been closed.
  return is_idle && closed_.empty() && !peers_.has_updates_for(lane_of(endpoint_));
}

void ShmLink::cancel_doorbells() {
  for (Inbound& inbound : inbound_) inbound.ring().cancel_doorbells();
}

void ShmLink::announce(const wire::PausedQps& qps) {
  for (Inbound& inbound : inbound_) inbound.ring().pause(qps);
}

std::unique_ptr<LinkPath> ShmLink::open_path(const wire::Route& /*route*/, wire::Qpn peer) {
  const fabric::Endpoint owner = registry_.find(peer);
  if (owner == fabric::Endpoint::none) explain_missing_qp(registry_, peer);
  return std::make_unique<ShmPath>(*this, ring_to(owner), peer);
}

std::unique_ptr<LinkPath> ShmLink::open_datagram_path(const wire::Route& route,
                                                      fabric::Endpoint peer, wire::Qpn qpn) {
  return std::make_unique<ShmPath>(*this, ring_to(peer), qpn, grh_of(route, 0));
}

void ShmLink::relay(const Arrival& arrival, fabric::Endpoint owner, Time now) {
  if (now >= renew_relays_at_) {
    previous_relays_ = std::exchange(relays_, {});
    renew_relays_at_ = now + relay_lifetime;
  }
  std::shared_ptr<Outbound>& ring = relays_[owner];
  if (!ring) ring = ring_to(owner);
  wire::Buffer buffer{.size =
                          static_cast<std::uint32_t>(relay_mark.size() + arrival.packet.size())};
  if (ShmPath{*this, ring, {}, grh_of(arrival.route, 0)}.lend({&buffer, 1}) == 0) {
    ++counters().send_err;
    return;
  }
  std::ranges::copy(arrival.packet, std::ranges::copy(relay_mark, buffer.data).out);
}

std::shared_ptr<Outbound> ShmLink::ring_to(fabric::Endpoint endpoint) {
  const os::Uncancellable uncancellable;  // Posting a datagram may lead here.
  std::shared_ptr<Outbound> ring = outbound_[endpoint].lock();
  if (ring && !ring->is_closed()) return ring;
  // Expired entries are purged only when the map's size is a power of two, so that the cost of a
  // connection does not grow with the number of peers.
  if (std::has_single_bit(outbound_.size()))
    std::erase_if(outbound_, [](const auto& entry) { return entry.second.expired(); });
  outbound_[endpoint] = ring = std::make_shared<Outbound>(endpoint, peers_, counters());
  return ring;
}

std::span<const Arrival> ShmLink::receive() {
  arrivals_.clear();
  if (needs_review_ || peers_.has_updates_for(lane_of(endpoint_))) [[unlikely]]
    review_rings();
  for (auto inbound = inbound_.begin(); inbound != inbound_.end(); ++inbound) {
    for (Bytes packet; !(packet = inbound->ring().next()).empty();) {
      if (is_bare_packet(packet[0])) [[likely]]
        arrivals_.emplace_back().packet = packet;
      else
        arrivals_.push_back(arrival_of(packet, inbound->serial()));
      if (arrivals_.size() == receive_burst) break;
    }
    if (arrivals_.size() < receive_burst) continue;
    // The next burst starts with the ring after this one, so that one busy peer cannot starve the
    // rest.
    inbound_.splice(inbound_.end(), inbound_, inbound_.begin(), std::next(inbound));
    break;
  }
  if (!arrivals_.empty()) after_reading_at(endpoint_);
  return arrivals_;
}

void ShmLink::release() {
  arrivals_.clear();
  for (Inbound& inbound : inbound_) inbound.ring().release();
}

// Collects the rings that are new or whose doorbell has rung, drops those that have ended, and
// parks idle ones. Nothing is parked while QPs are paused, because the writer of a parked ring
// would not learn that the pause has ended.
void ShmLink::review_rings() {
  const os::Uncancellable uncancellable;
  needs_review_ = false;
  const bool may_park = now_ >= next_parking_ && paused_.empty();
  if (now_ >= next_parking_) next_parking_ = now_ + tuning::housekeeping_interval;
  for (auto next = inbound_.begin(); may_park && next != inbound_.end();)
    if (const auto inbound = next++;
        inbound->has_been_idle() && inbound_.size() > tuning::always_polled_rings)
      peers_.park(inbound_, inbound);

  if (peers_.has_updates_for(lane_of(endpoint_))) {
    inbound_.splice(inbound_.end(), peers_.collect(lane_of(endpoint_)));
    if (!paused_.empty()) announce(paused_);
  }
  for (auto next = inbound_.begin(); next != inbound_.end();)
    if (const auto inbound = next++; inbound->is_finished()) drop(inbound);
}

void ShmLink::drop(PeerTable::Rings::iterator inbound) {
  const RingReader& ring = inbound->ring();
  closed_.push_back(
      {inbound->serial(), ring.is_broken() ? std::vector<wire::Receipt>{} : ring.receipts()});
  if (ring.is_broken()) ++counters().malformed_pkts;
  inbound_.erase(inbound);
}

void ShmLink::publish_acks() {
  for (Outbound& ring : unread_) ring.publish_acks();
}

bool ShmLink::flush(Time now) {
  now_ = now;
  needs_review_ = needs_review_ || now >= next_parking_;
  for (auto ring = unread_.begin(); ring != unread_.end();)
    ring = ring->publish_and_watch(now) ? std::next(ring) : unread_.erase(ring);
  return true;
}

}  // namespace verbena::shm
