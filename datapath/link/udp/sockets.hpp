#pragma once

#include <optional>
#include <string>

#include "link/udp/socket_address.hpp"
#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena::udp {

// IPV6_FLOWINFO, UDP_SEGMENT and UDP_GRO, which the headers of glibc 2.28 do not define.
inline constexpr int ipv6_flow_info = 11;
inline constexpr int udp_segment = 103;
inline constexpr int udp_gro = 104;

// Creates a UDP socket with no options set. Returns an empty Fd if that fails, as when no
// descriptor is free.
os::Fd plain_socket(bool ipv4);

// Opens a socket on port 4791 of one of the interface's addresses. Other processes can share the
// port if the same user created their sockets. It uses `spare` if that is not empty, and otherwise
// creates a socket.
os::Fd open_socket(const std::string& interface, const wire::Gid& address, os::Fd spare);

// Each opens a socket that sends from its own ephemeral port. The GSI socket queues ICMP errors.
// `open_prober` returns an empty Fd unless the host currently has the address.
os::Fd open_send_socket(const std::string& interface, const wire::Gid& address);
os::Fd open_gsi_socket(const std::string& interface, const wire::Gid& address);
os::Fd open_prober(const std::string& interface, const wire::Gid& address);

// Opens a socket that receives a multicast group's packets on the interface. Any number of
// processes can have one.
os::Fd open_group_socket(const std::string& interface, const wire::Gid& group);

std::uint32_t receive_buffer_of(const os::Fd& socket);
// Takes the whole receive buffer that we want, in spite of rmem_max. It does nothing unless the
// process has CAP_NET_ADMIN.
void force_receive_buffer(const os::Fd& socket);

SocketAddress name_of_socket(int socket);

// Returns the source address that the host's routing table chooses for `destination`, or nothing if
// there is no route.
std::optional<wire::Gid> routed_source(const std::string& interface, const wire::Gid& destination);

}  // namespace verbena::udp
