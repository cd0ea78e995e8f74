#include "link/ether/neighbour_cache.hpp"

#include <algorithm>
#include <array>

namespace verbena::ether {

using wire::Arp, wire::Gid, wire::Icmp, wire::Mac;

NeighbourCache::NeighbourCache(const Identity& identity, const Mac& mac, TxQueue& tx_queue,
                               bool answers)
    : identity_{identity},
      subnets_{identity.subnets()},
      mac_{mac},
      tx_queue_{tx_queue},
      answers_{answers} {}

bool NeighbourCache::is_ours(const Gid& address) const {
  return std::ranges::find(subnets_, address, &wire::Subnet::address) != subnets_.end();
}

NeighbourCache::Neighbour& NeighbourCache::name(const Gid& address) {
  Neighbour& neighbour = neighbours_.try_emplace(address, Neighbour{address}).first->second;
  if (address.is_multicast()) {
    neighbour.mac = mac_of_group(address);
  } else if (identity_.peer_mac) {
    neighbour.mac = identity_.peer_mac;
  } else {
    neighbour.asker = identity_.source_for(address).value();
    // Resolve the address even if it is cached: the host may have restarted with another MAC
    // address.
    neighbour.ask_at = Time::min();
  }
  return neighbour;
}

void NeighbourCache::ask(Neighbour& neighbour, Time now) {
  if (!tx_queue_.empty()) return;
  neighbour.ask_at = now + 20ms;
  if (neighbour.address.is_ipv4())
    return send({Arp::Kind::request, mac_, neighbour.asker, {}, neighbour.address});
  const Gid group = solicited_node_group(neighbour.address);
  send({Icmp::Kind::solicitation, neighbour.asker, group, {}, neighbour.address, mac_},
       mac_of_group(group));
}

void NeighbourCache::learn(const Gid& address, const Mac& mac) {
  const auto known = neighbours_.find(address);
  if (known == neighbours_.end() || address.is_multicast() || identity_.peer_mac) return;
  known->second.mac = mac;
  known->second.ask_at = never;
}

void NeighbourCache::on_frame(const wire::Ethernet& ethernet, Bytes payload) {
  if (ethernet.type == wire::EtherType::arp) {
    if (const auto arp = wire::parse_arp(payload)) on_arp(*arp);
  } else if (const auto message = wire::parse_icmp(payload)) {
    if (ethernet.type == ether_type_of(message->source)) on_icmp(*message, ethernet.source);
  }
}

void NeighbourCache::on_arp(const Arp& arp) {
  learn(arp.sender, arp.sender_mac);
  if (answers_ && arp.kind == Arp::Kind::request && is_ours(arp.target))
    send({Arp::Kind::reply, mac_, arp.target, arp.sender_mac, arp.sender});
}

void NeighbourCache::on_icmp(const Icmp& message, const Mac& from) {
  using enum Icmp::Kind;
  if (message.mac)
    learn(message.kind == solicitation ? message.source : message.target, *message.mac);
  if (!answers_) return;

  if (message.kind == echo_request && is_ours(message.destination) && message.source.is_unicast())
    return send({echo_reply, message.destination, message.source, message.echo}, from);
  if (message.kind != solicitation || !is_ours(message.target)) return;
  // A solicitation without a source address is duplicate address detection. The reply goes to all
  // nodes, and says that the address is taken.
  const bool is_probe = !message.source.is_unicast();
  const Gid to = is_probe ? wire::all_nodes_group() : message.source;
  send({advertisement, message.target, to, {}, message.target, mac_},
       is_probe ? mac_of_group(to) : from);
}

void NeighbourCache::send(const Arp& arp) {
  std::array<std::byte, wire::arp_frame_size> frame{};
  build_arp_frame(arp, frame.data());
  wire::Ethernet ethernet = wire::parse_ethernet(frame).value();
  ethernet.tag = identity_.tag(0);
  tx_queue_.send(ethernet, Bytes{frame}.subspan(wire::ethernet_size));
}

void NeighbourCache::send(const Icmp& message, const Mac& to) {
  tx_queue_.send({to, mac_, ether_type_of(message.source), identity_.tag(0)}, build_icmp(message));
}

}  // namespace verbena::ether
