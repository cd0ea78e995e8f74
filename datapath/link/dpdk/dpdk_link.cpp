// RoCEv2 through a DPDK port. There is no kernel below us here, so we are the host: we write the
// Ethernet, IP and UDP headers, and speak ARP.

#include <algorithm>
#include <array>
#include <list>
#include <optional>
#include <set>
#include <vector>

#include "base/error.hpp"
#include "link/dpdk/eal.hpp"
#include "link/dpdk/ethdev.hpp"
#include "link/dpdk/module.hpp"
#include "wire/arp.hpp"
#include "wire/icrc.hpp"

namespace verbena::dpdk {
namespace {

constexpr std::size_t receive_burst = 32;
constexpr std::size_t transmit_burst = 32;
constexpr std::size_t max_queued = 128;
constexpr std::uint32_t headers_size = wire::ethernet_size + wire::ipv4_size + wire::udp_size;
constexpr Duration arp_interval = 20ms;
// A port has no descriptor to sleep on. So we nap, for an eighth of the time since the last packet.
constexpr Duration shortest_nap = 20us;
constexpr Duration longest_nap = 30ms;

MutableBytes bytes_of(rte_mbuf* mbuf) {
  return {rte_pktmbuf_mtod(mbuf, std::byte*), mbuf->data_len};
}

void resize(rte_mbuf* mbuf, std::uint32_t size) {
  mbuf->pkt_len = mbuf->data_len = static_cast<std::uint16_t>(size);
}

struct Neighbour {
  wire::Gid address;
  std::optional<wire::Mac> mac;
  Time ask_at = never;
};

class DpdkLink final : public Link {
 public:
  explicit DpdkLink(const Settings& settings)
      : subnet_{settings.address}, port_{start_eal(settings.eal_arguments)} {
    arrivals_.reserve(receive_burst);
    queue_.reserve(max_queued);
    unsealed_.reserve(max_queued);
  }

  std::string_view name() const override { return "dpdk"; }
  std::uint32_t mtu() const override { return wire::path_mtu_within(port_.mtu()); }
  void check_route(const wire::Route& route) const override;
  std::optional<wire::Gid> source_for(const wire::Gid& destination) const override {
    return subnet_.contains(destination) ? std::optional{subnet_.address} : std::nullopt;
  }
  std::unique_ptr<LinkPath> open_path(const wire::Route& route, wire::Qpn peer) override;
  Hold join(const wire::Gid& group) override;
  std::span<const Arrival> receive() override;
  void release() override;
  bool flush(Time now) override;
  bool prepare_to_sleep(os::WaitSet& waits, Time now) override;
  void on_exit() override { port_.close(); }

  std::size_t lend(Neighbour& neighbour, const wire::Envelope& envelope,
                   std::span<wire::Buffer> buffers);
  void corrupt_last() { unsealed_.back().is_corrupt = true; }

 private:
  // A queued frame whose packet is being filled, and so has no ICRC yet.
  struct Unsealed {
    wire::Envelope envelope;
    MutableBytes payload;
    bool is_corrupt = false;
  };

  void on_frame(Bytes frame);
  void on_datagram(const wire::Datagram& datagram);
  void on_arp(const wire::Arp& arp);
  void send_arp(wire::Arp::Kind kind, const wire::Gid& target, const wire::Mac& target_mac);
  bool transmit();

  const wire::Subnet subnet_;
  Ethdev port_;
  std::list<Neighbour> neighbours_;
  std::set<wire::Gid> groups_;
  std::array<rte_mbuf*, receive_burst> received_{};
  std::size_t received_count_ = 0;
  std::vector<Arrival> arrivals_;
  std::vector<rte_mbuf*> queue_;
  std::vector<Unsealed> unsealed_;
  Time now_{};
  Time last_traffic_{};
};

class DpdkPath final : public LinkPath {
 public:
  DpdkPath(DpdkLink& link, Neighbour& neighbour, const wire::Envelope& envelope)
      : link_{link}, neighbour_{neighbour}, envelope_{envelope} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    return link_.lend(neighbour_, envelope_, buffers);
  }

  bool can_corrupt() const override { return true; }
  void corrupt_last() override { link_.corrupt_last(); }

  // A quarter of the peer's receive ring, if that is like ours.
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return 256; }

 private:
  DpdkLink& link_;
  Neighbour& neighbour_;
  const wire::Envelope envelope_;
};

void DpdkLink::check_route(const wire::Route& route) const {
  const wire::Gid& to = route.destination;
  if (!subnet_.contains(to) && !(to.is_multicast() && to.is_ipv4()))
    throw Error{ENETUNREACH,
                "{} is outside the DPDK port's network {}/{}; use GID 1, and a peer in it",
                route.destination.to_string(), subnet_.address.to_string(), subnet_.prefix_length};
}

std::unique_ptr<LinkPath> DpdkLink::open_path(const wire::Route& route, wire::Qpn peer) {
  check_route(route);
  const auto known = std::ranges::find(neighbours_, route.destination, &Neighbour::address);
  Neighbour& neighbour =
      known != neighbours_.end() ? *known : neighbours_.emplace_back(Neighbour{route.destination});
  if (route.destination.is_multicast())
    neighbour.mac = mac_of_group(route.destination);
  else
    neighbour.ask_at = now_;  // Even if we know it: the peer may have restarted with another MAC.

  // Fixed for the connection, so that switches keep its packets on one path, and in order.
  const auto source_port = static_cast<std::uint16_t>(0xc000 | static_cast<std::uint32_t>(peer));
  return std::make_unique<DpdkPath>(*this, neighbour, wire::Envelope{route, source_port});
}

Hold DpdkLink::join(const wire::Gid& group) {
  if (!group.is_ipv4())
    throw Error{EOPNOTSUPP, "the DPDK link has no IPv6, so it cannot join {}", group.to_string()};
  port_.hear_multicast();
  groups_.insert(group);
  return hold_until([this, group] { groups_.erase(group); });
}

std::size_t DpdkLink::lend(Neighbour& neighbour, const wire::Envelope& envelope,
                           std::span<wire::Buffer> buffers) {
  if (neighbour.ask_at <= now_ && queue_.empty()) {
    neighbour.ask_at = now_ + arp_interval;
    send_arp(wire::Arp::Kind::request, neighbour.address, {});
  }
  if (queue_.size() >= transmit_burst) transmit();

  std::array<rte_mbuf*, wire::max_burst> mbufs{};
  if (!neighbour.mac || queue_.size() + buffers.size() > max_queued ||
      !port_.allocate(std::span{mbufs}.first(buffers.size())))
    return 0;

  for (std::size_t i = 0; i < buffers.size(); ++i) {
    resize(mbufs[i], headers_size + buffers[i].size + wire::icrc_size);
    const MutableBytes frame = bytes_of(mbufs[i]);
    const MutableBytes payload = frame.subspan(headers_size);
    wire::build_ethernet({*neighbour.mac, port_.mac(), wire::EtherType::ipv4}, frame.data());
    build_envelope(envelope, payload.size(), &frame[wire::ethernet_size]);
    buffers[i].data = payload.data();
    queue_.push_back(mbufs[i]);
    unsealed_.push_back({envelope, payload});
    counters().sent_bytes += buffers[i].size;
  }
  counters().sent_pkts += buffers.size();
  return buffers.size();
}

bool DpdkLink::flush(Time now) {
  now_ = now;
  return queue_.empty() || transmit();
}

// What the port does not take stays queued: a full ring is back-pressure, not loss.
bool DpdkLink::transmit() {
  for (const auto& [envelope, payload, is_corrupt] : unsealed_) {
    write_icrc(envelope, payload);
    if (is_corrupt) corrupt(envelope, payload);
  }
  unsealed_.clear();
  const std::size_t taken = port_.transmit(queue_);
  if (taken != 0) last_traffic_ = now_;
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(taken));
  return queue_.empty();
}

std::span<const Arrival> DpdkLink::receive() {
  arrivals_.clear();
  received_count_ = port_.receive(received_);
  if (received_count_ != 0) last_traffic_ = now_;
  for (rte_mbuf* mbuf : std::span{received_}.first(received_count_)) on_frame(bytes_of(mbuf));
  if (arrivals_.empty()) release();
  return arrivals_;
}

void DpdkLink::release() {
  if (received_count_ != 0)
    rte_pktmbuf_free_bulk(received_.data(), static_cast<unsigned>(received_count_));
  received_count_ = 0;
}

// Frames of other protocols, and for other hosts, are ignored.
void DpdkLink::on_frame(Bytes frame) {
  const auto ethernet = wire::parse_ethernet(frame);
  if (!ethernet) return;
  const Bytes rest = frame.subspan(wire::ethernet_size);
  if (ethernet->type == wire::EtherType::arp) {
    if (const auto arp = wire::parse_arp(rest)) on_arp(*arp);
  } else if (ethernet->type == wire::EtherType::ipv4) {
    if (const auto datagram = wire::parse_datagram(rest)) on_datagram(*datagram);
  }
}

void DpdkLink::on_datagram(const wire::Datagram& datagram) {
  const auto& [envelope, payload] = datagram;
  const wire::Gid& to = envelope.route.destination;
  if (to != subnet_.address && !groups_.contains(to)) return;
  if (!wire::can_hold_packet(payload))
    ++counters().malformed_pkts;
  else if (!icrc_matches(envelope, payload))
    ++counters().icrc_err;
  else
    arrivals_.push_back({payload.first(payload.size() - wire::icrc_size), envelope.route});
}

// Only peers that a QP has named are remembered, so the table cannot be flooded.
void DpdkLink::on_arp(const wire::Arp& arp) {
  const auto known = std::ranges::find(neighbours_, arp.sender, &Neighbour::address);
  if (known != neighbours_.end()) *known = {arp.sender, arp.sender_mac, never};
  if (arp.kind == wire::Arp::Kind::request && arp.target == subnet_.address)
    send_arp(wire::Arp::Kind::reply, arp.sender, arp.sender_mac);
}

void DpdkLink::send_arp(wire::Arp::Kind kind, const wire::Gid& target,
                        const wire::Mac& target_mac) {
  rte_mbuf* mbuf = nullptr;
  if (queue_.size() == max_queued || !port_.allocate({&mbuf, 1})) return;
  resize(mbuf, wire::arp_frame_size);
  wire::build_arp_frame({kind, port_.mac(), subnet_.address, target_mac, target},
                        bytes_of(mbuf).data());
  queue_.push_back(mbuf);
}

bool DpdkLink::prepare_to_sleep(os::WaitSet& waits, Time now) {
  waits.add(now + std::clamp((now - last_traffic_) / 8, shortest_nap, longest_nap));
  return true;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Module verbena_dpdk_module{
    .probe = [](const Settings& settings) { probe(settings.eal_arguments); },
    .open = [](const Settings& settings) -> std::unique_ptr<Link> {
      return std::make_unique<DpdkLink>(settings);
    },
};

}  // namespace verbena::dpdk
