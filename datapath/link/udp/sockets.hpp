#pragma once

#include <optional>
#include <string>

#include "link/udp/socket_address.hpp"
#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena::udp {

// IPV6_FLOWINFO, which only the kernel's headers name.
inline constexpr int ipv6_flow_info = 11;

// Not yet set up. Empty if there is no descriptor to be had.
os::Fd plain_socket(bool ipv4);

// Sends from, and receives at, port 4791 of one address of the interface. Other processes can have
// one too, if the same user has created theirs. It is made of `spare`, unless that is empty.
os::Fd open_socket(const std::string& interface, const wire::Gid& address, os::Fd spare);

// Each sends from a port of its own. The first queues ICMP errors. The second is empty unless the
// host has the address now.
os::Fd open_gsi_socket(const std::string& interface, const wire::Gid& address);
os::Fd open_prober(const std::string& interface, const wire::Gid& address);

// Receives what the interface hears for a multicast group. Any number of processes can have one.
os::Fd open_group_socket(const std::string& interface, const wire::Gid& group);

SocketAddress name_of_socket(int socket);

// The source address that the host's routes choose. Empty if they do not lead to `destination`.
std::optional<wire::Gid> routed_source(const std::string& interface, const wire::Gid& destination);

}  // namespace verbena::udp
