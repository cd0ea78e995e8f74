#include "link/ether/ether_link.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/tuning.hpp"

namespace verbena::ether {
namespace {

// A burst is passed to the transport in parts of about this many bytes. The data that the ICRC
// check has loaded into the L1 cache is then still there when the payload is copied to its
// destination.
constexpr std::size_t part_size = 16 << 10;

}  // namespace

// A path to one QP on another host, through the route's next hop.
class EtherLink::EtherPath final : public LinkPath {
 public:
  EtherPath(EtherLink& link, const wire::Envelope& envelope, const wire::Gid& next_hop)
      : link_{link},
        neighbour_{link.neighbours_.name(next_hop)},
        headers_{{.source = link.nic_->traits().mac,
                  .type = ether_type_of(next_hop),
                  .tag = link.identity_.tag(envelope.route.traffic_class)},
                 envelope,
                 link.nic_->traits().checksum} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    link_.neighbours_.look_for(neighbour_, link_.now_);
    if (!neighbour_.mac || link_.is_backlogged_) return 0;
    headers_.set_destination(*neighbour_.mac);
    const std::size_t lent = link_.tx_queue_.lend(headers_, buffers);
    for (const wire::Buffer& buffer : buffers.first(lent))
      link_.counters().sent_bytes += buffer.size;
    link_.counters().sent_pkts += lent;
    return lent;
  }

  bool can_corrupt() const override { return true; }
  void corrupt_last(std::uint32_t choice) override { link_.tx_queue_.corrupt_last(choice); }

  // Assumes that the peer's receive ring is as large as ours. If we are its only sender we may fill
  // half of it, which is the fastest way to use a ring in shared memory.
  std::uint32_t window(std::uint32_t /*mtu*/) const override {
    const Nic::Traits& traits = link_.nic_->traits();
    return std::max(traits.has_one_peer ? traits.ring_size / 2 : link_.least_window(), 4U);
  }

 private:
  EtherLink& link_;
  NeighbourCache::Neighbour& neighbour_;
  HeaderBuilder headers_;
};

EtherLink::EtherLink(Identity identity, std::shared_ptr<SharedNic> nic, unsigned lane)
    : identity_{std::move(identity)}, nic_{std::move(nic)}, lane_{lane} {
  arrivals_.reserve(Nic::max_burst);
}

void EtherLink::check_route(const wire::Route& route) const {
  if (identity_.next_hop(route.destination)) return;
  throw Error{ENETUNREACH,
              "{} is on none of the DPDK port's networks; choose a peer on one of them, or pass "
              "--gateway",
              route.destination.to_string()};
}

std::unique_ptr<LinkPath> EtherLink::open_path(const wire::Route& route, wire::Qpn peer) {
  check_route(route);
  nic_->subscribe(lane_);
  // The UDP source port is fixed for the connection, so that switches keep its packets on one path,
  // and in order.
  const auto source_port = static_cast<std::uint16_t>(0xc000 | static_cast<std::uint32_t>(peer));
  return std::make_unique<EtherPath>(*this, wire::Envelope{route, source_port},
                                     identity_.next_hop(route.destination).value());
}

Registration EtherLink::join(const wire::Gid& group) {
  nic_->subscribe(lane_);
  groups_.insert(group);
  return Registration{[this, group] { groups_.erase(group); }};
}

bool EtherLink::flush(Time now) {
  now_ = now;
  if (!tx_queue_.empty() && tx_queue_.flush() != 0) last_traffic_ = now;
  is_backlogged_ = !tx_queue_.empty();
  return !is_backlogged_;
}

std::span<const Arrival> EtherLink::receive() {
  arrivals_.clear();
  if (!has_more()) received_count_ = nic_->receive(lane_, received_);
  for (std::size_t size = 0; has_more() && (size < part_size || arrivals_.empty());) {
    const Frame& frame = received_[checked_count_++];
    on_frame(frame);
    size += frame.size;
  }
  if (arrivals_.empty()) release();
  return arrivals_;
}

void EtherLink::release() {
  if (received_count_ == 0 || has_more()) return;
  last_traffic_ = now_;
  nic_->release(lane_, std::span{received_}.first(received_count_));
  received_count_ = checked_count_ = 0;
}

// Frames that are addressed to other hosts, or that carry unknown protocols, are ignored.
void EtherLink::on_frame(const Frame& frame) {
  ParsedHeaders& headers = header_cache_[frame.size / 4 % header_cache_.size()];
  if (!headers.match(frame) && !read_headers(frame, headers)) return;

  if (!headers.is_to_our_address && !groups_.contains(headers.route.destination)) return;
  const Bytes payload = frame.bytes().subspan(headers.size, headers.payload_size);
  if (!wire::can_hold_packet(payload))
    ++counters().malformed_pkts;
  else if (!icrc_matches(headers.seed, payload))
    ++counters().icrc_err;
  else
    add_arrival(arrivals_, payload, headers.route);
}

// Parses the frame's headers into `headers`. Returns false unless the frame is a RoCEv2 datagram on
// our VLAN.
bool EtherLink::read_headers(const Frame& frame, ParsedHeaders& headers) {
  const auto ethernet = wire::parse_ethernet(frame.bytes());
  if (!ethernet || ethernet->tag.value_or(wire::VlanTag{}).id != identity_.vlan) return false;
  const Bytes ip = frame.bytes().subspan(ethernet->size());
  const auto datagram = wire::parse_datagram(ip, frame.checksum);
  if (!datagram || ethernet->type != ether_type_of(datagram->envelope.route.source)) {
    neighbours_.on_frame(*ethernet, ip);
    return false;
  }
  const auto& [envelope, payload] = *datagram;
  headers.frame_size = frame.size;
  headers.size = static_cast<std::uint16_t>(payload.data() - frame.data);
  headers.payload_size = static_cast<std::uint16_t>(payload.size());
  headers.seed = icrc_seed(envelope, payload.size());
  headers.route = envelope.route;
  headers.is_to_our_address = neighbours_.is_ours(envelope.route.destination);
  std::memcpy(headers.bytes.data(), frame.data, headers.size);
  return true;
}

// A NIC without interrupts is polled on a timer, at an eighth of the time since the last packet.
Time EtherLink::before_sleep(Time now) {
  const SharedNic::Wakeup wakeup = nic_->prepare_to_sleep(lane_);
  if (wakeup == SharedNic::Wakeup::now) return now;
  if (wakeup == SharedNic::Wakeup::by_interrupt) return never;
  return now + std::clamp((now - last_traffic_) / 8, tuning::shortest_interval,
                          tuning::longest_nic_sleep);
}

}  // namespace verbena::ether
