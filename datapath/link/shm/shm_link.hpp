#pragma once

#include <boost/intrusive/list.hpp>

#include <map>
#include <memory>
#include <vector>

#include "fabric/registry.hpp"
#include "link/link.hpp"
#include "link/shm/outbound.hpp"
#include "link/shm/peer_table.hpp"
#include "wire/packet.hpp"

namespace verbena::shm {

// Carries packets between the lanes of this host's processes, without IP, UDP or ICRC. While both
// sides poll it makes no system call.
class ShmLink final : public Link {
 public:
  ShmLink(fabric::Registry& registry, PeerTable& peers, unsigned lane);

  fabric::Endpoint endpoint() const { return endpoint_; }

  // Asks each writer to ring the doorbell once, for its next packet. Returns false if there is work
  // to do already.
  bool request_doorbell(Doorbell doorbell);
  void cancel_doorbells();

  struct ClosedRing {
    std::uint32_t serial = 0;
    std::vector<wire::Receipt> receipts;
  };
  // The rings that `receive` has found closed, and has read to the end.
  std::vector<ClosedRing>& closed_rings() { return closed_; }
  // Asks every peer to stop sending to these QPs, and to resume sending to all others.
  void pause(const wire::PausedQps& qps) {
    if (qps != paused_) [[unlikely]]
      announce(paused_ = qps);
  }

  std::string_view name() const override { return "shm"; }
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  // Opens a path whose packets each carry a GRH, because the receiver has to report the route.
  std::unique_ptr<LinkPath> open_datagram_path(const wire::Route& route, fabric::Endpoint peer,
                                               wire::Qpn qpn);
  // Forwards a packet from the network to the process that it is meant for. The packet may be
  // dropped.
  void relay(const Arrival& arrival, fabric::Endpoint owner, Time now);
  Registration join(const wire::Gid& group) override { return registry_.join(group, endpoint_); }
  std::span<const Arrival> receive() override;
  void release() override;
  // Calls Outbound::publish_acks for each ring. The doorbells may be delayed, so the caller must
  // call `request_doorbell` or `flush` again soon.
  void publish_acks();
  bool flush(Time now) override;

 private:
  class ShmPath;

  std::shared_ptr<Outbound> ring_to(fabric::Endpoint endpoint);
  [[gnu::noinline]] void review_rings();
  void drop(PeerTable::Rings::iterator inbound);
  [[gnu::noinline]] void announce(const wire::PausedQps& qps);

  fabric::Registry& registry_;
  PeerTable& peers_;
  const fabric::Endpoint endpoint_;
  std::map<fabric::Endpoint, std::weak_ptr<Outbound>> outbound_;
  // The rings that hold packets which the peer is not yet known to have read.
  boost::intrusive::list<Outbound, boost::intrusive::constant_time_size<false>> unread_;
  std::map<fabric::Endpoint, std::shared_ptr<Outbound>> relays_, previous_relays_;
  Time renew_relays_at_{};
  PeerTable::Rings inbound_;  // The rings that are polled. The PeerTable keeps the idle ones.
  std::vector<ClosedRing> closed_;
  Time now_{};  // The time of the last flush.
  Time next_parking_{};
  bool needs_review_ = false;
  wire::PausedQps paused_;
  std::vector<Arrival> arrivals_;
};

// Decodes a record from the ring whose serial number is `ring`. The result's packet is empty if the
// record is malformed.
Arrival arrival_of(Bytes record, std::uint32_t ring);

}  // namespace verbena::shm
