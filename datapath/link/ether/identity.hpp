#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wire/address.hpp"
#include "wire/ethernet.hpp"

namespace verbena::ether {

// Who we are on an Ethernet that no kernel serves for us, and where packets go from there.
struct Identity {
  // The device's GUID and link-local address follow from this and not from the NIC's own address,
  // so that the device can be listed without starting the NIC.
  wire::Mac nominal_mac() const;
  // All of ours, with the link-local one last.
  std::vector<wire::Subnet> subnets() const;

  // The host that takes our frames for `destination`. Empty if no route leads there.
  std::optional<wire::Gid> next_hop(const wire::Gid& destination) const;
  std::optional<wire::Gid> source_for(const wire::Gid& destination) const;
  // Switches take a frame's priority from its tag, which is the top of its traffic class.
  std::optional<wire::VlanTag> tag(std::uint8_t traffic_class) const;

  wire::Subnet address;
  std::vector<wire::Subnet> more_addresses;
  std::vector<wire::Gid> gateways;  // At most one for each IP version.
  std::uint16_t vlan = 0;           // 0 is none.
};

}  // namespace verbena::ether
