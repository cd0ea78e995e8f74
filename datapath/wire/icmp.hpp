#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.hpp"
#include "wire/address.hpp"

namespace verbena::wire {

// The ICMP and ICMPv6 messages that every host must handle: ping, and neighbour discovery.
struct Icmp {
  enum class Kind : std::uint8_t { echo_request, echo_reply, solicitation, advertisement };

  Kind kind{};
  Gid source;
  Gid destination;
  Bytes echo;  // The identifier, the sequence number and the data.
  Gid target;  // The address that is solicited or advertised.
  // The sender's MAC address in a solicitation, and the target's in an advertisement.
  std::optional<Mac> mac;
};

// In both functions, the bytes start at the IP header.
std::optional<Icmp> parse_icmp(Bytes bytes);
std::vector<std::byte> build_icmp(const Icmp& message);

// The group on which an IPv6 host listens for solicitations.
Gid solicited_node_group(const Gid& address);
Gid all_nodes_group();

}  // namespace verbena::wire
