#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "base/bytes.hpp"
#include "wire/headers.hpp"

namespace verbena::wire {

// A packet runs from its BTH to the end of its padded payload. The link adds and removes the IP and
// UDP headers and the ICRC.

inline constexpr std::uint32_t min_mtu = 256;
inline constexpr std::uint32_t max_mtu = 4096;
inline constexpr std::uint32_t max_header_size =
    info(in_service(Service::xrc, Opcode::rc_compare_swap)).header_size;
inline constexpr std::uint32_t max_packet_size = max_header_size + max_mtu;

// Returns InfiniBand's encoding of an MTU: from 1 for 256 bytes up to 5 for 4096.
constexpr std::uint32_t mtu_code(std::uint32_t bytes) { return std::bit_width(bytes / min_mtu); }

// A received packet that has been parsed.
struct Packet : Headers {
  // ACKs and NAKs have the same opcode, so this checks the syndrome too.
  bool is_ack() const {
    return info.operation == Operation::acknowledge && aeth.syndrome.kind == AckKind::ack;
  }

  OpcodeInfo info;
  Bytes payload;  // Without its padding. Points into the link's buffer.
};

// Parses a packet, and makes every check that needs no QP. Returns false if the packet is
// malformed. Each header field is copied out once and then checked, so a peer that shares the
// buffer cannot change a field after its check.
[[nodiscard]] bool parse(Bytes bytes, Packet& packet);

constexpr std::uint32_t pad_count(std::uint32_t payload_size) { return -payload_size % 4; }

constexpr std::uint32_t packet_size(Opcode opcode, std::uint32_t payload_size) {
  return info(opcode).header_size + payload_size + pad_count(payload_size);
}

// Writes the headers and the padding into `buffer`, which must have `packet_size` bytes. Returns
// the part of the buffer into which the caller must copy the payload.
MutableBytes build(const Headers& headers, std::uint32_t payload_size, std::byte* buffer);

// The names for messages and traces, as in "RDMA WRITE" or "RNR NAK".
std::string_view name_of(Operation operation);
std::string_view name_of(Syndrome syndrome);

}  // namespace verbena::wire
