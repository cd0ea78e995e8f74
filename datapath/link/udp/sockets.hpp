#pragma once

#include <string>

#include "os/fd.hpp"
#include "wire/address.hpp"

namespace verbena::udp {

// IPV6_FLOWINFO, which only the kernel's headers name.
inline constexpr int ipv6_flow_info = 11;

// Sends from, and receives at, port 4791 of one address of the interface.
os::Fd open_socket(const std::string& interface, const wire::Gid& address);

// Receives what the interface hears for a multicast group. Any number of processes can have one.
os::Fd open_group_socket(const std::string& interface, const wire::Gid& group);

}  // namespace verbena::udp
