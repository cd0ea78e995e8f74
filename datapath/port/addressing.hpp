#pragma once

#include "link/link.hpp"
#include "port/port.hpp"

namespace verbena {

// From the IP addresses that programs give the connection manager to the port's GIDs. They differ
// only for an address of this host that is not in the table, such as loopback under --netdev.

// Throws a Refusal unless the address leads to this device.
void check_bindable(const Port& port, const wire::Gid& address);

// The GID that stands for an address of this host.
wire::Gid gid_for(const Port& port, const wire::Gid& address);
std::uint8_t index_of(const Port& port, const wire::Gid& gid);

struct ResolvedAddress {
  wire::Gid source;
  wire::Gid destination;
  wire::Route route;
};

// Either address may be the wildcard, and `network` may be null. Throws an Error if no route leads
// from the port to the destination.
ResolvedAddress resolve_address(const Port& port, const Link* network, wire::Gid source,
                                wire::Gid destination);

}  // namespace verbena
