#include "port/port.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "os/log.hpp"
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

// Most tutorials address their peers by LID, so the cures are printed even without --log.
[[noreturn]] void refuse_missing_grh() {
  constexpr const char* reason =
      "RoCE needs a GRH; set is_global, grh.dgid and grh.sgid_index (in most tools, -g 1), or pass "
      "--link-layer infiniband to address peers by LID";
  static os::Once once;
  if (once.take() && !os::is_logged(os::LogLevel::warn)) os::log(reason);
  throw Refusal{EINVAL, "{}", reason};
}

wire::Route route_of(const ibv_global_route& grh, const Gid& source, const Gid& destination) {
  return {.source = source,
          .destination = destination,
          .flow_label = grh.flow_label & wire::Route::max_flow_label,
          .traffic_class = grh.traffic_class,
          .hop_limit = grh.hop_limit != 0 ? grh.hop_limit : wire::Route::default_hop_limit};
}

}  // namespace

Port::Port(const Config& config, const std::vector<Interface>& host)
    : is_infiniband_{config.is_infiniband}, has_network_{config.dpdk || !config.netdev.empty()} {
  for (const std::string& name : config.names)
    if (has_real_device(name))
      throw Error{EEXIST, "a real RDMA device is named {:?}; choose another name with --name",
                  name};
  if (!config.netdev.empty()) check_usable(config.netdev, host);
  follow(config, host);
  if (is_infiniband_ && lid() == wire::Lid::none)
    throw Error{EADDRNOTAVAIL,
                "--link-layer infiniband: the LID comes from an IPv4 address, and the port has "
                "none; add one"};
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
  const auto first_address = [&](auto matches, const Gid& otherwise) {
    const auto found = std::ranges::find_if(main.addresses, matches);
    return found != main.addresses.end() ? *found : otherwise;
  };
  const Gid ipv4_address = first_address(&Gid::is_ipv4, Gid::wildcard(true));
  if (gids_.empty()) guid_ = is_infiniband_ ? port_guid_of(ipv4_address) : wire::guid_of(main.mac);
  std::vector<GidEntry> wanted{{is_infiniband_
                                    ? port_gid_of(ipv4_address)
                                    : first_address(&Gid::is_link_local, Gid::link_local(guid_)),
                                main.name}};
  for (const bool ipv4 : {true, false})
    for (const Interface& interface : interfaces)
      for (const Gid& gid : interface.addresses)
        if (gid.is_ipv4() == ipv4 && gid != wanted.front().gid)
          wanted.push_back({gid, interface.name});
  update_table(wanted);
}

// An entry that stays keeps its index, since programs hold on to those. The first of `wanted` is
// the only one that may have index 0.
void Port::update_table(const std::vector<GidEntry>& wanted) {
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

wire::Lid Port::lid_for(const wire::Route& route) const {
  if (!is_infiniband_) return wire::Lid::none;
  if (route.destination.is_multicast()) return wire::Lid::first_multicast;
  if (is_local(route.destination)) return lid();
  const wire::Lid theirs = lid_of(route.destination);
  const bool is_in_subnet =
      route.source == ipv4_address() && address_of(theirs, route.source) == route.destination;
  return is_in_subnet ? theirs : wire::Lid::none;
}

// Within an InfiniBand subnet the LID decides where a packet goes, even if there is a GRH.
Destination Port::resolve(const ibv_ah_attr& address, wire::Service service) const {
  using wire::IbAddressing;
  if (!address.is_global && !is_infiniband_) refuse_missing_grh();
  require(address.port_num == only_port, "no such port in the address; set ah_attr.port_num to 1");
  const bool is_datagram = service == wire::Service::ud;
  if (!is_infiniband_) return resolve_gid(address, is_datagram);

  const auto to = std::bit_cast<Gid>(address.grh.dgid);
  const bool is_group = address.is_global && to.is_multicast();
  const bool is_by_gid = is_group || (address.is_global && address.dlid == 0 && !address_in(to));
  Destination destination = is_by_gid ? resolve_gid(address, is_datagram) : resolve_lid(address);
  destination.addressing.bits |= address.sl & IbAddressing::service_level;
  if (is_group || !is_by_gid) destination.addressing.bits |= IbAddressing::by_lid;
  return destination;
}

Destination Port::resolve_lid(const ibv_ah_attr& address) const {
  using wire::IbAddressing;
  const ibv_global_route grh = address.is_global ? address.grh : ibv_global_route{};
  const std::optional<Gid> named = address_in(std::bit_cast<Gid>(grh.dgid));
  const wire::Lid dlid{address.dlid};
  if (dlid > wire::Lid::last_host || (dlid == wire::Lid::none && !named))
    throw Error{EINVAL, "no port has LID {:#x}; set dlid to the peer's, from ibv_query_port",
                address.dlid};

  Gid to = dlid == wire::Lid::none ? *named : address_of(dlid, ipv4_address());
  // A process whose port is on another interface of this host has another LID.
  if (const auto other = std::ranges::find(local_, dlid, wire::lid_of);
      !has_network_ && !is_local(to) && dlid != wire::Lid::none && other != local_.end())
    to = *other;
  if (!is_local(to) && !has_network_)
    throw Error{ENETUNREACH, "LID {:#x} is not on this host; pass --netdev IF to reach the network",
                static_cast<unsigned>(lid_of(to))};

  IbAddressing addressing;
  if (!address.is_global) addressing.bits |= IbAddressing::no_grh;
  if (address_in(source_for(to, grh.sgid_index))) addressing.bits |= IbAddressing::from_port_gid;
  if (named) addressing.bits |= IbAddressing::to_port_gid;
  return {route_of(grh, ipv4_address(), to), is_local(to), addressing};
}

Destination Port::resolve_gid(const ibv_ah_attr& address, bool is_datagram) const {
  const ibv_global_route& grh = address.grh;
  const auto to = std::bit_cast<Gid>(grh.dgid);
  require(to.is_unicast() || (is_datagram && to.is_multicast()),
          "the destination GID is not a host's address");

  const Destination destination{route_of(grh, source_for(to, grh.sgid_index), to),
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
          "no GID at sgid_index; `ibv_devinfo -v` lists them",
          index < gid_table_size ? ENODATA : EINVAL);
  const Gid& chosen = gids_[index].gid;
  const bool needs_other = destination.is_multicast() && chosen.is_ipv4() != destination.is_ipv4();
  return needs_other ? first_gid(destination.is_ipv4()).value_or(chosen) : chosen;
}

std::optional<Gid> Port::first_gid(bool ipv4) const {
  for (const GidEntry& entry : gids_)
    if (entry.is_address() && entry.gid.is_ipv4() == ipv4) return entry.gid;
  return std::nullopt;
}

}  // namespace verbena
