#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "base/crc32.hpp"
#include "link/ether/nic.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"
#include "wire/path.hpp"

// The work that RoCEv2 on a NIC cannot avoid, with no protocol around it. A sender writes headers,
// and copies the data while it computes the CRC. A receiver checks the CRC, and only then copies.
namespace verbena::floor {

inline constexpr std::size_t envelope_size = wire::ethernet_size + wire::ipv4_size + wire::udp_size;
inline constexpr std::size_t headers_size = envelope_size + wire::bth_size;
inline constexpr std::size_t covered_size = wire::bth_size + wire::max_mtu;

// Sends `message` in frames of 4 KiB, and waits while the NIC is full. Its size must be a multiple
// of a burst.
inline void send(ether::Nic& nic, Bytes message) {
  static const std::array<std::byte, headers_size> headers{};
  std::array<ether::Frame, wire::max_send_burst> frames{};
  for (const std::byte* next = message.data(); next != message.data() + message.size();) {
    while (!nic.allocate(0, frames)) continue;
    for (ether::Frame& frame : frames) {
      frame.size = headers_size + wire::max_mtu + wire::icrc_size;
      std::memcpy(frame.data, headers.data(), headers.size());
      const std::uint32_t seed = crc32::update(0, Bytes{headers}.last(wire::bth_size));
      const std::uint32_t crc = crc32::copy(seed, {frame.data + headers_size, wire::max_mtu}, next);
      std::memcpy(frame.data + envelope_size + covered_size, &crc, sizeof crc);
      next += wire::max_mtu;
    }
    for (std::span<const ether::Frame> rest = frames; !rest.empty();)
      rest = rest.subspan(nic.transmit(0, 0, rest));
  }
}

// Waits for the frames of a whole message, and places them.
inline void receive(ether::Nic& nic, MutableBytes message) {
  std::array<ether::Frame, ether::Nic::max_burst> room{};
  while (!message.empty()) {
    const auto wanted =
        std::span{room}.first(std::min(room.size(), message.size() / wire::max_mtu));
    const auto frames = wanted.first(nic.receive(0, 0, wanted));
    for (const ether::Frame& frame : frames) {
      const std::uint32_t crc = crc32::update(0, {frame.data + envelope_size, covered_size});
      if (std::memcmp(&crc, frame.data + envelope_size + covered_size, sizeof crc) != 0)
        throw std::runtime_error{"a frame has a wrong CRC"};
      // A size that the compiler cannot see keeps it to glibc's memcpy, which the product uses.
      const std::size_t size = frame.size - headers_size - wire::icrc_size;
      std::memcpy(message.data(), frame.data + headers_size, size);
      message = message.subspan(size);
    }
    if (!frames.empty()) nic.release(0, frames);
  }
}

}  // namespace verbena::floor
