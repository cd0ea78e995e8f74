#pragma once

#include <boost/intrusive/list.hpp>

#include <map>
#include <memory>
#include <vector>

#include "link/link.hpp"
#include "link/shm/inbound.hpp"
#include "link/shm/outbound.hpp"
#include "link/shm/registry.hpp"
#include "wire/packet.hpp"

namespace verbena::shm {

// Carries packets between the lanes of this host's processes, without IP, UDP or ICRC. While both
// sides poll it makes no system call.
class ShmLink final : public Link {
 public:
  // It `is_lossless` unless the lane injects faults.
  ShmLink(Registry& registry, Endpoint endpoint, bool is_lossless);

  Endpoint endpoint() const { return endpoint_; }

  // Readable when a peer connects, rings or leaves. `serve_peers` must be called then.
  int control_fd() const { return epoll_.get(); }
  struct ClosedRing {
    std::uint32_t serial = 0;
    std::vector<wire::Receipt> receipts;
  };
  // Returns the rings that have been closed, and read to their end.
  std::vector<ClosedRing> serve_peers();
  // Asks every peer to send nothing to these QPs, and to go on with all others.
  void pause(const wire::PausedQps& qps) {
    if (qps != paused_) [[unlikely]]
      announce(paused_ = qps);
  }

  std::string_view name() const override { return "shm"; }
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  // Its packets take their route along, as the receiver has to show it.
  std::unique_ptr<LinkPath> open_datagram_path(const wire::Route& route, Endpoint peer,
                                               wire::Qpn qpn);
  // Passes a packet from the network on to the process that it is for. It may be lost.
  void relay(const Arrival& arrival, Endpoint owner, Time now);
  Hold join(const wire::Gid& group) override { return registry_.join(group, endpoint_); }
  std::span<const Arrival> receive() override;
  void release() override;
  // The part of `flush` that needs no clock.
  void publish();
  bool flush(Time now) override;
  bool prepare_to_sleep(os::WaitSet& waits, Time now) override;

 private:
  class ShmPath;

  std::shared_ptr<Outbound> ring_to(Endpoint endpoint);
  void open_door();
  void accept_peers();
  void limit_strangers();
  void watch(const os::Fd& socket, Inbound* inbound) const;
  std::vector<ClosedRing> drop_finished();
  [[gnu::noinline]] void announce(const wire::PausedQps& qps);

  Registry& registry_;
  const FabricKey key_ = registry_.key();
  const Endpoint endpoint_;
  const bool is_lossless_;
  const os::Fd epoll_;
  os::Fd listener_;  // Empty if it could not be opened again.
  std::map<Endpoint, std::weak_ptr<Outbound>> outbound_;
  // Those with packets that the peer is not yet known to have read.
  boost::intrusive::list<Outbound, boost::intrusive::constant_time_size<false>> unread_;
  std::map<Endpoint, std::shared_ptr<Outbound>> relays_, previous_relays_;
  Time renew_relays_at_{};
  std::vector<std::unique_ptr<Inbound>> inbound_;
  wire::PausedQps paused_;
  std::uint32_t last_serial_ = 0;
  std::size_t next_inbound_ = 0;
  std::vector<Arrival> arrivals_;
};

// What a record of the ring with this serial number holds. Its packet is empty if it is malformed.
Arrival arrival_of(Bytes record, std::uint32_t ring);

}  // namespace verbena::shm
