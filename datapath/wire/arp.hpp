#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "wire/address.hpp"

namespace verbena::wire {

// ARP for IPv4 over Ethernet.
struct Arp {
  enum class Kind : std::uint16_t { request = 1, reply = 2 };

  Kind kind = Kind::request;
  Mac sender_mac{};
  Gid sender;
  Mac target_mac{};
  Gid target;
};

// An ARP frame is padded to Ethernet's minimum frame size.
inline constexpr std::uint32_t arp_frame_size = 60;

// Parses an ARP message. `bytes` starts after the Ethernet header.
std::optional<Arp> parse_arp(Bytes bytes);

// Writes a whole frame. A request is broadcast.
void build_arp_frame(const Arp& arp, std::byte* out);

}  // namespace verbena::wire
