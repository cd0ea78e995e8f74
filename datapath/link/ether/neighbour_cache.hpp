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

// What any host on an Ethernet does: it finds its neighbours, lets them find it, and answers ping.
class NeighbourCache {
 public:
  struct Neighbour {
    wire::Gid address;
    wire::Gid asker;  // Our address on its network.
    std::optional<wire::Mac> mac;
    Time ask_at = never;
  };

  NeighbourCache(const Identity& identity, const wire::Mac& mac, TxQueue& tx_queue);

  bool is_ours(const wire::Gid& address) const;
  // Only those named here are remembered, so the table cannot be flooded.
  Neighbour& name(const wire::Gid& address);
  // Asks for its MAC address, if that is due.
  void look_for(Neighbour& neighbour, Time now) {
    if (now >= neighbour.ask_at) [[unlikely]]
      ask(neighbour, now);
  }

  // For every frame that is not RoCEv2.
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
  std::map<wire::Gid, Neighbour> neighbours_;
};

}  // namespace verbena::ether
