#pragma once

#include <bit>
#include <cstdint>

#include "base/bytes.hpp"
#include "wire/headers.hpp"

namespace verbena::wire {

// A packet runs from its BTH to the end of its padded payload. What lies around it (IP, UDP and
// the ICRC) is the link's business.

inline constexpr std::uint32_t min_mtu = 256;
inline constexpr std::uint32_t max_mtu = 4096;
inline constexpr std::uint32_t max_header_size =
    info(in_service(Service::xrc, Opcode::rc_compare_swap)).header_size;
inline constexpr std::uint32_t max_packet_size = max_header_size + max_mtu;

// 1 for 256 bytes, up to 5 for 4096.
constexpr std::uint32_t mtu_code(std::uint32_t bytes) { return std::bit_width(bytes / min_mtu); }

struct Packet : Headers {
  // A NAK has the same opcode.
  bool is_ack() const {
    return info.operation == Operation::acknowledge && aeth.syndrome.kind == AckKind::ack;
  }

  OpcodeInfo info;
  Bytes payload;  // Without its padding. Points into the link's buffer.
};

// Checks all that can be checked without a QP, and is false if the packet is malformed. Each field
// is read once, before it is checked, so a peer that shares the buffer cannot change it after.
[[nodiscard]] bool parse(Bytes bytes, Packet& packet);

constexpr std::uint32_t pad_count(std::uint32_t payload_size) { return -payload_size % 4; }

constexpr std::uint32_t packet_size(Opcode opcode, std::uint32_t payload_size) {
  return info(opcode).header_size + payload_size + pad_count(payload_size);
}

// Writes headers and padding into a buffer of `packet_size`, and returns the payload's place.
MutableBytes build(const Headers& headers, std::uint32_t payload_size, std::byte* buffer);

}  // namespace verbena::wire
