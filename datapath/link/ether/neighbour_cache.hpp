#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/time.hpp"
#include "link/ether/identity.hpp"
#include "link/ether/tx_queue.hpp"
#include "wire/arp.hpp"
#include "wire/icmp.hpp"

namespace verbena::ether {

// Does the ARP and ICMP work of a host on Ethernet: it resolves its neighbours' MAC addresses,
// answers their requests for ours, and answers ping.
class NeighbourCache {
 public:
  struct Neighbour {
    wire::Gid address;
    wire::Gid asker;  // Our source address on the neighbour's network.
    std::optional<wire::Mac> mac;
    Time ask_at = never;
  };

  // Each lane has a cache, and all see every request. So only one of them `answers`.
  NeighbourCache(const Identity& identity, const wire::Mac& mac, TxQueue& tx_queue, bool answers);

  bool is_ours(const wire::Gid& address) const;
  // Adds a neighbour to the cache, or returns its entry. Only neighbours added here are cached, so
  // other hosts cannot flood the table.
  Neighbour& name(const wire::Gid& address);
  // Sends an ARP request or a neighbour solicitation, if one is due.
  void look_for(Neighbour& neighbour, Time now) {
    if (now >= neighbour.ask_at) [[unlikely]]
      ask(neighbour, now);
  }

  // Handles a frame that is not RoCEv2.
  void on_frame(const wire::Ethernet& ethernet, Bytes payload);

 private:
  void ask(Neighbour& neighbour, Time now);
  void learn(const wire::Gid& address, const wire::Mac& mac);
  void on_arp(const wire::Arp& arp);
  void on_icmp(const wire::Icmp& message, const wire::Mac& from);
  void send(const wire::Arp& arp);
  void send(const wire::Icmp& message, const wire::Mac& to);

  const Identity& identity_;
  const std::vector<wire::Subnet> subnets_;
  const wire::Mac mac_;
  TxQueue& tx_queue_;
  const bool answers_;
  std::map<wire::Gid, Neighbour> neighbours_;
};

}  // namespace verbena::ether
