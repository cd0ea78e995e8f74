#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "wire/address.hpp"
#include "wire/ethernet.hpp"

namespace verbena::ether {

// The IP configuration of a port that bypasses the kernel: its addresses, gateways and VLAN.
struct Identity {
  // Returns a MAC address that is derived from the first IP address. The device's GUID and
  // link-local address are based on it and not on the NIC's real MAC address, so that the device
  // can be listed without starting the NIC.
  wire::Mac nominal_mac() const;
  // Returns all of our addresses. If none of them is link-local, a generated link-local address is
  // added at the end.
  std::vector<wire::Subnet> subnets() const;

  // Returns the next hop towards `destination`, or nothing if there is no route.
  std::optional<wire::Gid> next_hop(const wire::Gid& destination) const;
  std::optional<wire::Gid> source_for(const wire::Gid& destination) const;
  // Returns the VLAN tag, if there is a VLAN. Switches take a frame's priority from its tag, so the
  // priority is set to the top three bits of the traffic class.
  std::optional<wire::VlanTag> tag(std::uint8_t traffic_class) const;

  wire::Subnet address;
  std::vector<wire::Subnet> more_addresses;
  std::vector<wire::Gid> gateways;    // At most one for each IP version.
  std::optional<wire::Mac> peer_mac;  // If set, every neighbour has this address.
  std::uint16_t vlan = 0;             // 0 means no VLAN.
};

}  // namespace verbena::ether
