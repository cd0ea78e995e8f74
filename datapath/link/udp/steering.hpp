#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "base/bytes.hpp"
#include "os/fd.hpp"

namespace verbena::udp {

// The sockets that share a port form a group, and a classic BPF program tells the kernel which of
// them gets each packet, by its position in the group. This needs no privilege.
struct Steering {
  friend bool operator==(const Steering&, const Steering&) = default;

  // Keys are blocks of the registry, and the low halves of service IDs. The two ranges do not meet.
  std::map<std::uint32_t, std::uint32_t> positions;
  std::uint32_t sockets = 0;
};

// Replaces the program of the socket's whole group.
void attach(const os::Fd& socket, const Steering& steering);

// A datagram that the program steers to the position that it names. No RoCEv2 packet is as short.
using Probe = std::array<std::byte, 12>;
Probe make_probe(std::uint64_t secret, std::uint32_t position);
std::optional<std::uint32_t> parse_probe(Bytes datagram, std::uint64_t secret);

}  // namespace verbena::udp
