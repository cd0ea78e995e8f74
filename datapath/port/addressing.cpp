#include "port/addressing.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace verbena {
namespace {

using wire::Gid;

bool is_in_table(const Port& port, const Gid& gid) {
  return gid != Gid{} && std::ranges::count(port.gids(), gid, &Port::GidEntry::gid) != 0;
}

Gid remote_source(const Port& port, const Link* network, const Gid& bound, const Gid& destination) {
  const std::string name = destination.to_string();
  if (!network)
    throw Error{ENETUNREACH, "{} is not on this host; pass --netdev IF to reach the network", name};
  const std::optional<Gid> routed = network->source_for(destination);
  require(routed.has_value(), "no route leads there", ENETUNREACH);
  const Gid source = bound.is_wildcard() ? *routed : bound;
  if (!is_in_table(port, source))
    throw Error{ENODEV, "{} would be reached from {}, which is not on the --netdev interface", name,
                source.to_string()};
  return source;
}

}  // namespace

void check_bindable(const Port& port, const Gid& address) {
  if (address.is_wildcard() || address.is_loopback() || is_in_table(port, address)) return;
  require(port.is_local(address), "this host has no such address", EADDRNOTAVAIL);
  require(!port.has_network(), "the address is on another interface", ENODEV);
}

Gid gid_for(const Port& port, const Gid& address) {
  return is_in_table(port, address) ? address : port.first_gid(address.is_ipv4()).value_or(address);
}

std::uint8_t index_of(const Port& port, const Gid& gid) {
  const auto found = std::ranges::find(port.gids(), gid_for(port, gid), &Port::GidEntry::gid);
  return static_cast<std::uint8_t>(found != port.gids().end() ? found - port.gids().begin() : 0);
}

ResolvedAddress resolve_address(const Port& port, const Link* network, Gid source,
                                Gid destination) {
  if (destination.is_wildcard())
    destination =
        source.is_wildcard() ? *Gid::parse(destination.is_ipv4() ? "127.0.0.1" : "::1") : source;
  const bool is_local = port.is_local(destination);
  if (destination.is_multicast()) {
    if (source.is_wildcard()) source = gid_for(port, Gid::wildcard(destination.is_ipv4()));
  } else if (is_local) {
    if (source.is_wildcard()) source = destination;
  } else {
    require(destination.is_unicast(), "that is not a host's address", ENETUNREACH);
    source = remote_source(port, network, source, destination);
  }
  return {source,
          destination,
          {.source = gid_for(port, source),
           .destination = is_local ? gid_for(port, destination) : destination,
           .hop_limit = wire::Route::default_hop_limit}};
}

}  // namespace verbena
