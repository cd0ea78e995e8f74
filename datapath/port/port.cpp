#include "port/port.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "wire/frame.hpp"

namespace verbena {
namespace {

using wire::Gid;

bool has_ipv4(const Interface& interface) {
  return std::ranges::any_of(interface.addresses, &Gid::is_ipv4);
}

void check_usable(const std::string& name, const std::vector<Interface>& host) {
  const auto found = std::ranges::find(host, name, &Interface::name);
  if (found == host.end()) {
    std::string names;
    for (const Interface& interface : host)
      names += fmt::format("{}{:?}", names.empty() ? "" : ", ", interface.name);
    throw Error{ENODEV, "--netdev {:?}: no such interface; choose from {}", name, names};
  }
  if (!found->is_up)
    throw Error{ENETDOWN, "--netdev {:?}: the interface is down; bring it up with `ip link`", name};
  if (found->addresses.empty())
    throw Error{EADDRNOTAVAIL,
                "--netdev {:?}: the interface has no address; add one with `ip addr`", name};
  if (wire::path_mtu_within(found->mtu) == 0)
    throw Error{EINVAL, "--netdev {:?}: MTU {} is too small for RoCEv2; raise it with `ip link`",
                name, found->mtu};
}

// A DPDK port has no kernel interface and acts as a separate host, so this makes up an Interface
// from its settings.
Interface interface_of(const ether::Identity& identity) {
  Interface interface { .mac = identity.nominal_mac() };
  for (const wire::Subnet& subnet : identity.subnets())
    interface.addresses.push_back(subnet.address);
  return interface;
}

// Returns loopback and the interfaces that are up, with the likely main interface first.
std::vector<Interface> ranked(std::vector<Interface> host) {
  std::erase_if(host, [](const Interface& one) { return !one.is_up && !one.is_loopback; });
  std::ranges::stable_sort(host, {}, [](const Interface& one) {
    return std::pair{!has_ipv4(one), one.is_loopback};
  });
  // Shared memory works even where loopback is down, and programs expect an IPv4 GID.
  if (host.empty()) host.emplace_back();
  if (!has_ipv4(host.front())) {
    const std::array loopback{std::byte{127}, std::byte{0}, std::byte{0}, std::byte{1}};
    host.front().addresses.push_back(Gid::from_ip(loopback));
  }
  return host;
}

}  // namespace

Port::Port(const Config& config, const std::vector<Interface>& host)
    : has_network_{config.dpdk || !config.netdev.empty()} {
  if (!config.netdev.empty()) check_usable(config.netdev, host);
  follow(config, host);
}

void Port::follow(const Config& config, const std::vector<Interface>& host) {
  local_.clear();
  if (config.dpdk) {
    fill_table({interface_of(*config.dpdk)});
  } else if (config.netdev.empty()) {
    fill_table(ranked(host));
  } else {
    const auto found = std::ranges::find(host, config.netdev, &Interface::name);
    netdev_ = found != host.end() ? *found : Interface{};
    const std::uint32_t mtu = wire::path_mtu_within(netdev_.mtu);
    is_active_ = netdev_.is_up && netdev_.has_carrier && mtu != 0;
    mtu_ = std::max(mtu, wire::min_mtu);
    fill_table({netdev_});
  }

  for (const GidEntry& entry : gids_) local_.push_back(entry.gid);
  if (config.dpdk) return;
  for (const Interface& interface : host) {
    local_.insert(local_.end(), interface.addresses.begin(), interface.addresses.end());
    local_.push_back(Gid::link_local(wire::guid_of(interface.mac)));
  }
}

void Port::fill_table(const std::vector<Interface>& interfaces) {
  const Interface& main = interfaces.front();
  if (gids_.empty()) guid_ = wire::guid_of(main.mac);
  const auto link_local = std::ranges::find_if(main.addresses, &Gid::is_link_local);
  std::vector<GidEntry> wanted{
      {link_local != main.addresses.end() ? *link_local : Gid::link_local(guid_), main.name}};
  for (const bool ipv4 : {true, false})
    for (const Interface& interface : interfaces)
      for (const Gid& gid : interface.addresses)
        if (gid.is_ipv4() == ipv4 && gid != wanted.front().gid)
          wanted.push_back({gid, interface.name});

  for (GidEntry& entry : gids_)
    if (std::ranges::find(wanted, entry) == wanted.end()) entry = {};
  for (const GidEntry& entry : wanted) {
    if (std::ranges::find(gids_, entry) != gids_.end()) continue;
    const auto first = gids_.begin() + (entry == wanted.front() ? 0 : 1);
    if (const auto free = std::find(first, gids_.end(), GidEntry{}); free != gids_.end())
      *free = entry;
    else if (gids_.size() + 1 < gid_table_size)
      gids_.push_back(entry);
  }
}

bool Port::is_local(const Gid& gid) const {
  return gid.is_loopback() || std::ranges::find(local_, gid) != local_.end();
}

Destination Port::resolve(const ibv_ah_attr& address, wire::Service service) const {
  const ibv_global_route& grh = address.grh;
  const auto to = std::bit_cast<Gid>(grh.dgid);
  const bool is_datagram = service == wire::Service::ud;
  require(address.is_global,
          "RoCE needs a GRH; set is_global, grh.dgid and grh.sgid_index (in most tools, -g 1)");
  require(address.port_num == only_port, "no such port in the address; set ah_attr.port_num to 1");
  require(to.is_unicast() || (is_datagram && to.is_multicast()),
          "the destination GID is not a host's address");

  const Destination destination{
      {.source = source_for(to, grh.sgid_index),
       .destination = to,
       .flow_label = grh.flow_label & wire::Route::max_flow_label,
       .traffic_class = grh.traffic_class,
       .hop_limit = grh.hop_limit != 0 ? grh.hop_limit : wire::Route::default_hop_limit},
      to.is_multicast() ? !has_network_ : is_local(to)};
  if (!destination.is_local && !has_network_)
    throw Error{ENETUNREACH, "{} is not on this host; pass --netdev IF to reach the network",
                to.to_string()};
  // A connection within this host has no IP header, so its two GIDs may differ in IP version.
  if (const Gid& from = destination.route.source;
      from.is_ipv4() != to.is_ipv4() && (is_datagram || !destination.is_local))
    throw Error{EINVAL,
                "{} cannot be reached from GID {} ({}); choose a GID of the same IP version",
                to.to_string(), grh.sgid_index, from.to_string()};
  return destination;
}

// For a multicast destination, programs pass whichever source GID they have. If its IP version is
// not the group's, the first GID of the group's version is used instead.
Gid Port::source_for(const Gid& destination, std::size_t index) const {
  require(index < gids_.size() && !gids_[index].is_empty(),
          "no GID at sgid_index; `ibv_devinfo -v` lists them");
  const Gid& chosen = gids_[index].gid;
  const bool needs_other = destination.is_multicast() && chosen.is_ipv4() != destination.is_ipv4();
  return needs_other ? first_gid(destination.is_ipv4()).value_or(chosen) : chosen;
}

std::optional<Gid> Port::first_gid(bool ipv4) const {
  for (const GidEntry& entry : gids_)
    if (!entry.is_empty() && entry.gid.is_ipv4() == ipv4) return entry.gid;
  return std::nullopt;
}

}  // namespace verbena
