#include "link/ether/identity.hpp"

#include <algorithm>

namespace verbena::ether {

using wire::Gid, wire::Subnet;

wire::Mac Identity::nominal_mac() const {
  wire::Mac mac{std::byte{2}};
  std::ranges::copy(address.address.ip().last(4), mac.end() - 4);
  return mac;
}

std::vector<Subnet> Identity::subnets() const {
  std::vector all{address};
  all.insert(all.end(), more_addresses.begin(), more_addresses.end());
  if (std::ranges::none_of(all, &Gid::is_link_local, &Subnet::address))
    all.push_back({Gid::link_local(wire::guid_of(nominal_mac())), 64});
  return all;
}

std::optional<Gid> Identity::next_hop(const Gid& destination) const {
  const auto has_it = [&](const Subnet& subnet) { return subnet.contains(destination); };
  if (destination.is_multicast() || std::ranges::any_of(subnets(), has_it)) return destination;
  const auto gateway = std::ranges::find(gateways, destination.is_ipv4(), &Gid::is_ipv4);
  return gateway != gateways.end() ? std::optional{*gateway} : std::nullopt;
}

// A gateway may have a link-local address, but hosts behind it cannot reply to a link-local source.
// So the source's scope must match the destination's, and not the next hop's.
std::optional<Gid> Identity::source_for(const Gid& destination) const {
  const std::optional<Gid> hop = next_hop(destination);
  if (!hop) return std::nullopt;
  std::optional<Gid> any;
  for (const Subnet& subnet : subnets()) {
    const Gid& ours = subnet.address;
    if (ours.is_ipv4() != hop->is_ipv4() || ours.is_link_local() != destination.is_link_local())
      continue;
    if (subnet.contains(*hop)) return ours;
    any = any.value_or(ours);
  }
  return any;
}

std::optional<wire::VlanTag> Identity::tag(std::uint8_t traffic_class) const {
  if (vlan == 0) return std::nullopt;
  return wire::VlanTag{vlan, static_cast<std::uint8_t>(traffic_class >> 5)};
}

}  // namespace verbena::ether
