#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "wire/address.hpp"

namespace verbena::wire {

inline constexpr std::uint32_t ethernet_size = 14;
inline constexpr std::uint32_t vlan_tag_size = 4;

enum class EtherType : std::uint16_t { ipv4 = 0x0800, arp = 0x0806, vlan = 0x8100, ipv6 = 0x86dd };

inline EtherType ether_type_of(const Gid& address) {
  return address.is_ipv4() ? EtherType::ipv4 : EtherType::ipv6;
}

struct VlanTag {
  static constexpr std::uint16_t max_id = 4094;

  std::uint16_t id = 0;  // With 0, the frame is in no VLAN, and the tag only gives a priority.
  std::uint8_t priority = 0;
};

struct Ethernet {
  std::uint32_t size() const { return ethernet_size + (tag ? vlan_tag_size : 0); }

  Mac destination{};
  Mac source{};
  EtherType type{};
  std::optional<VlanTag> tag;
};

std::optional<Ethernet> parse_ethernet(Bytes frame);
void build_ethernet(const Ethernet& ethernet, std::byte* out);

}  // namespace verbena::wire
