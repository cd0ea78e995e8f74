#include "engine/port.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "wire/frame.hpp"

namespace verbena {
namespace {

using wire::Gid;

bool has_ipv4(const Interface& interface) {
  return std::ranges::any_of(interface.addresses, &Gid::is_ipv4);
}

const Interface& usable_netdev(const std::string& name, const std::vector<Interface>& host) {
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
  return *found;
}

// A DPDK port is a host of its own. Its identity follows from its address, so that the device can
// be listed without starting DPDK.
Interface dpdk_interface(const Gid& address) {
  wire::Mac mac{std::byte{2}};
  std::ranges::copy(address.ip(), mac.end() - 4);
  return {.mac = mac, .addresses = {address}};
}

// Those that are up, with one that looks like the host's main interface first.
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

Port::Port(const Config& config, const std::vector<Interface>& host) {
  if (config.dpdk) {
    fill_table({dpdk_interface(config.dpdk->address.address)});
    for (const GidEntry& entry : gids_) local_.push_back(entry.gid);
    return;
  }

  for (const Interface& interface : host) {
    local_.insert(local_.end(), interface.addresses.begin(), interface.addresses.end());
    local_.push_back(Gid::link_local(wire::guid_of(interface.mac)));
  }
  if (config.netdev.empty()) {
    fill_table(ranked(host));
  } else {
    const Interface& netdev = usable_netdev(config.netdev, host);
    netdev_mtu_ = wire::path_mtu_within(netdev.mtu);
    fill_table({netdev});
  }
}

bool Port::is_local(const Gid& gid) const {
  return gid.is_loopback() || std::ranges::find(local_, gid) != local_.end();
}

void Port::fill_table(const std::vector<Interface>& interfaces) {
  const Interface& main = interfaces.front();
  guid_ = wire::guid_of(main.mac);
  const auto link_local = std::ranges::find_if(main.addresses, &Gid::is_link_local);
  gids_.push_back(
      {link_local != main.addresses.end() ? *link_local : Gid::link_local(guid_), main.name});

  for (const bool ipv4 : {true, false})
    for (const Interface& interface : interfaces)
      for (const Gid& gid : interface.addresses)
        if (gid.is_ipv4() == ipv4 && gid != gids_.front().gid && gids_.size() + 1 < gid_table_size)
          gids_.push_back({gid, interface.name});
}

}  // namespace verbena
