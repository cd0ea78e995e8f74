#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

#include "base/bytes.hpp"

namespace verbena::wire {

using Mac = std::array<std::byte, 6>;
using Guid = std::array<std::byte, 8>;

// The modified EUI-64 of a MAC address.
Guid guid_of(const Mac& mac);

// On RoCEv2 a GID is an IPv6 address, or an IPv4 address in the form ::ffff:a.b.c.d.
struct Gid {
  // From the 4 or 16 bytes of an IP address.
  static Gid from_ip(Bytes address);
  static Gid link_local(const Guid& guid);
  // 0.0.0.0 or ::
  static Gid wildcard(bool ipv4);
  static std::optional<Gid> parse(const std::string& text);

  // The 4 or 16 bytes of the IP address.
  Bytes ip() const { return Bytes{bytes}.last(is_ipv4() ? 4 : 16); }
  bool is_ipv4() const;
  bool is_wildcard() const { return *this == wildcard(is_ipv4()); }
  bool is_link_local() const;
  bool is_loopback() const;
  // False for the zero address, and for multicast and broadcast.
  bool is_unicast() const;
  bool is_multicast() const;
  std::string to_string() const;

  friend auto operator<=>(const Gid&, const Gid&) = default;
  friend bool operator==(const Gid& left, const Gid& right) {  // The default would loop by byte.
    return std::memcmp(&left.bytes, &right.bytes, sizeof bytes) == 0;
  }

  std::array<std::byte, 16> bytes{};
};

// The Ethernet address of a multicast group.
Mac mac_of_group(const Gid& group);

// InfiniBand addressing runs over IPv4. A port's LID and its GID 0 both follow from its address, so
// no subnet manager is needed. A LID holds the low 15 bits, and so tells apart the hosts of a /17.

enum class Lid : std::uint16_t { none = 0, last_host = 0x8000, first_multicast = 0xc000 };

// Takes an IPv4 address or a port GID. Any other GID has no LID.
Lid lid_of(const Gid& gid);
// Returns the address that has this LID, in the subnet of `neighbour`.
Gid address_of(Lid lid, const Gid& neighbour);
Guid port_guid_of(const Gid& ipv4);
inline Gid port_gid_of(const Gid& ipv4) { return Gid::link_local(port_guid_of(ipv4)); }
// The inverse of `port_gid_of`. Returns nothing for any other GID.
std::optional<Gid> address_in(const Gid& port_gid);

// An address, with the length of its network's prefix.
struct Subnet {
  bool contains(const Gid& other) const;

  Gid address;
  unsigned prefix_length = 0;
};

// The IP header fields that determine how a packet is routed.
struct Route {
  static constexpr std::uint32_t max_flow_label = (1U << 20) - 1;
  static constexpr std::uint8_t default_hop_limit = 64;
  // The low bits of the traffic class are for explicit congestion notification (ECN).
  static constexpr std::uint8_t ecn_capable = 2;
  static constexpr std::uint8_t congestion_experienced = 3;

  bool is_congested() const { return (traffic_class & 3) == congestion_experienced; }
  // Marks the packets as ECN-capable, so that a congested switch marks them instead of dropping
  // them.
  void set_ecn_capable() { traffic_class = (traffic_class & ~3) | ecn_capable; }

  // The traffic class and flow label, as the first word of an IPv6 header holds them.
  std::uint32_t flow_info() const { return std::uint32_t{traffic_class} << 20 | flow_label; }
  void set_flow_info(std::uint32_t word) {
    traffic_class = static_cast<std::uint8_t>(word >> 20);
    flow_label = word & max_flow_label;
  }

  friend auto operator<=>(const Route&, const Route&) = default;

  Gid source;
  Gid destination;
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t hop_limit = 0;
};

}  // namespace verbena::wire
