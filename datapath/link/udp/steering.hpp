#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "base/bytes.hpp"
#include "os/fd.hpp"

namespace verbena::udp {

// Describes which socket of an SO_REUSEPORT group gets each packet. It is compiled into a classic
// BPF program, which returns the socket's index in the group. Attaching such a program needs no
// privilege.
struct Steering {
  friend bool operator==(const Steering&, const Steering&) = default;

  // Maps each key to a socket's index. A key is the index of a registry block, or the low half
  // of a service ID. The two ranges do not overlap.
  std::map<std::uint32_t, std::uint32_t> indices;
  std::uint32_t sockets = 0;
};

// Replaces the steering program of the socket's whole group.
void attach(const os::Fd& socket, const Steering& steering);

// A probe is a datagram that names an index, and that the program steers to that index. It is
// recognised by its length, since no RoCEv2 packet is this short.
using Probe = std::array<std::byte, 12>;
Probe make_probe(std::uint64_t secret, std::uint32_t index);
std::optional<std::uint32_t> parse_probe(Bytes datagram, std::uint64_t secret);

}  // namespace verbena::udp
