#pragma once

#include <array>
#include <cstring>

#include "link/ether/nic.hpp"
#include "wire/frame.hpp"
#include "wire/icrc.hpp"

namespace verbena::ether {

// The Ethernet, IP and UDP headers of a RoCEv2 frame. On one connection, all frames of a size have
// identical headers, so those are built or parsed once and then kept.
struct FrameHeaders {
  bool match(const Frame& frame) const {
    const auto matches_at = [&](std::size_t at) {
      return std::memcmp(frame.data + at, &bytes[at], least_size) == 0;
    };
    return frame.size == frame_size && size != 0 && matches_at(0) && matches_at(size - least_size);
  }
  void copy_to(const Frame& frame) const {
    for (const std::size_t at : {std::size_t{0}, size - least_size})
      std::memcpy(frame.data + at, &bytes[at], least_size);
  }

  // Headers are compared and copied as two overlapping pieces of this size, which the compiler
  // does inline.
  static constexpr std::size_t least_size = wire::ethernet_size + wire::ipv4_size + wire::udp_size;

  std::array<std::byte,
             wire::ethernet_size + wire::vlan_tag_size + wire::ipv6_size + wire::udp_size>
      bytes{};
  static_assert(sizeof bytes <= 2 * least_size, "two pieces must cover the longest headers");
  std::uint16_t size = 0;
  std::uint16_t frame_size = 0;
  wire::IcrcSeed seed{};
};

}  // namespace verbena::ether
