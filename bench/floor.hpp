#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

#include "base/copy.hpp"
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

// Sends `message` in frames with `size` bytes of it, and waits while the NIC is full. Its size must
// be a multiple of a burst.
inline void send(ether::Nic& nic, Bytes message, std::size_t size = wire::max_mtu) {
  static const std::array<std::byte, headers_size> headers{};
  std::array<ether::Frame, wire::max_send_burst> frames{};
  for (const std::byte* next = message.data(); next != message.data() + message.size();) {
    while (!nic.allocate(0, frames)) continue;
    for (ether::Frame& frame : frames) {
      frame.size = static_cast<std::uint16_t>(headers_size + size + wire::icrc_size);
      std::memcpy(frame.data, headers.data(), headers.size());
      const std::uint32_t seed = crc32::update(0, Bytes{headers}.last(wire::bth_size));
      const std::uint32_t crc = crc32::copy(seed, {frame.data + headers_size, size}, next);
      std::memcpy(frame.data + headers_size + size, &crc, sizeof crc);
      next += size;
    }
    for (std::span<const ether::Frame> rest = frames; !rest.empty();)
      rest = rest.subspan(nic.transmit(0, 0, rest));
  }
}

// Waits for the frames of a whole message, and places them.
inline void receive(ether::Nic& nic, MutableBytes message, std::size_t size = wire::max_mtu) {
  std::array<ether::Frame, ether::Nic::max_burst> room{};
  while (!message.empty()) {
    const auto wanted = std::span{room}.first(std::min(room.size(), message.size() / size));
    const auto frames = wanted.first(nic.receive(0, 0, wanted));
    for (const ether::Frame& frame : frames) {
      const std::uint32_t crc =
          crc32::update(0, {frame.data + envelope_size, wire::bth_size + size});
      if (std::memcmp(&crc, frame.data + headers_size + size, sizeof crc) != 0)
        throw std::runtime_error{"a frame has a wrong CRC"};
      copy_in_halves(message.data(), {frame.data + headers_size, size});
      message = message.subspan(size);
    }
    if (!frames.empty()) nic.release(0, frames);
  }
}

}  // namespace verbena::floor
