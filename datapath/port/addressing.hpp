#pragma once

#include "link/link.hpp"
#include "port/port.hpp"

namespace verbena {

// These functions map the IP addresses that programs give the connection manager to the port's
// GIDs. The two differ only for an address of this host that is not in the GID table, such as
// loopback under --netdev.

// Throws a Refusal unless an ID on this device can be bound to the address.
void check_bindable(const Port& port, const wire::Gid& address);

// Returns the GID that represents an address of this host: the address itself if it is in the GID
// table, and otherwise the first GID of the same IP version.
wire::Gid gid_for(const Port& port, const wire::Gid& address);
std::uint8_t index_of(const Port& port, const wire::Gid& gid);

struct ResolvedAddress {
  wire::Gid source;
  wire::Gid destination;
  wire::Route route;
};

// Chooses the source address and the route to `destination`. Either address may be the wildcard,
// and `network` may be null. Throws an Error if the port has no route to the destination.
ResolvedAddress resolve_address(const Port& port, const Link* network, wire::Gid source,
                                wire::Gid destination);

}  // namespace verbena
