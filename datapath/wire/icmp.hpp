#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/bytes.hpp"
#include "wire/address.hpp"

namespace verbena::wire {

// The messages of ICMP and ICMPv6 that a host cannot do without: ping, and neighbour discovery.
struct Icmp {
  enum class Kind : std::uint8_t { echo_request, echo_reply, solicitation, advertisement };

  Kind kind{};
  Gid source;
  Gid destination;
  Bytes echo;              // The identifier, the sequence number and the data.
  Gid target;              // The neighbour that is asked for, or that answers.
  std::optional<Mac> mac;  // The asker's in a solicitation, and the target's in an advertisement.
};

// Both begin at the IP header.
std::optional<Icmp> parse_icmp(Bytes bytes);
std::vector<std::byte> build_icmp(const Icmp& message);

// The group on which an IPv6 host listens for solicitations.
Gid solicited_node_group(const Gid& address);
Gid all_nodes_group();

}  // namespace verbena::wire
