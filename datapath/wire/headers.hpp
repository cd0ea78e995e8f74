#pragma once

#include <cstdint>

#include "wire/opcode.hpp"
#include "wire/psn.hpp"

namespace verbena::wire {

// The transport headers as values in host order. Only packet.cpp knows their layout.

enum class Qpn : std::uint32_t {};
inline constexpr std::uint32_t max_qpn = (1U << 24) - 1;
inline constexpr Qpn multicast_qpn{max_qpn};

// The number of an XRC SRQ. Like a QP number it has 24 bits, and no SRQ has the number 0.
enum class Srqn : std::uint32_t {};

enum class Qkey : std::uint32_t {};

// An L_Key or R_Key.
enum class Key : std::uint32_t {};

// Immediate data stays in network order, as the verbs API hands it over.
enum class Immediate : std::uint32_t {};

inline constexpr std::uint16_t default_pkey = 0xffff;

// Base transport header. The pad count is left out, as it follows from the payload.
struct Bth {
  Opcode opcode{};
  bool solicited = false;
  bool migrated = false;
  bool ack_request = false;
  std::uint16_t pkey = default_pkey;
  Qpn destination{};
  Psn psn;
};

// What InfiniBand's own headers would tell the receiver of a datagram, and RoCEv2's do not. It
// travels in the DETH's reserved byte, which is zero from a RoCE port and which such a port
// ignores.
struct IbAddressing {
  static constexpr std::uint8_t service_level = 0x0f;
  static constexpr std::uint8_t by_lid = 0x10;
  static constexpr std::uint8_t no_grh = 0x20;
  // The GRH has the port's GID 0 in place of the IPv4 address.
  static constexpr std::uint8_t from_port_gid = 0x40;
  static constexpr std::uint8_t to_port_gid = 0x80;

  bool has(std::uint8_t flag) const { return (bits & flag) != 0; }

  std::uint8_t bits = 0;
};

// Datagram extended transport header.
struct Deth {
  Qkey qkey{};
  Qpn source{};
  IbAddressing addressing;
};

// FLUSH extended transport header. The verbs API has the same values.
struct Feth {
  // The placement types, which say how far earlier writes must have got. They can be combined.
  static constexpr std::uint8_t global = 1;
  static constexpr std::uint8_t persistent = 2;
  // The selectivity levels: the RETH's range, or all the memory of its R_Key.
  enum class Level : std::uint8_t { range = 0, region = 1 };

  std::uint8_t placement = 0;
  Level level = Level::range;
};

// RDMA extended transport header.
struct Reth {
  std::uint64_t address = 0;
  Key rkey{};
  std::uint32_t length = 0;
};

struct AtomicEth {
  std::uint64_t address = 0;
  Key rkey{};
  std::uint64_t swap_or_add = 0;
  std::uint64_t compare = 0;
};

enum class AckKind : std::uint8_t { ack = 0, rnr_nak = 1, nak = 3 };

enum class NakCode : std::uint8_t {
  psn_sequence_error = 0,
  invalid_request = 1,
  remote_access_error = 2,
  remote_operational_error = 3,
};

struct Syndrome {
  // The credit count 31 says that the responder does not count credits.
  static constexpr Syndrome ack() { return {AckKind::ack, 31}; }
  static constexpr Syndrome rnr_nak(std::uint8_t timer) {
    return {AckKind::rnr_nak, static_cast<std::uint8_t>(timer % 32)};
  }
  static constexpr Syndrome nak(NakCode code) {
    return {AckKind::nak, static_cast<std::uint8_t>(code)};
  }
  friend constexpr bool operator==(Syndrome, Syndrome) = default;

  AckKind kind = AckKind::ack;
  std::uint8_t value = 0;  // The credit count, RNR timer or NAK code.
};

// ACK extended transport header.
struct Aeth {
  Syndrome syndrome;
  std::uint32_t msn = 0;
};

// All the transport headers. The opcode determines which of them a packet carries.
struct Headers {
  Bth bth;
  Srqn srq{};  // The XRCETH.
  Deth deth;
  Feth feth;
  Reth reth;
  AtomicEth atomic;
  Aeth aeth;
  std::uint64_t original = 0;  // The AtomicAckETH.
  Immediate immediate{};
  Key invalidate{};  // The IETH.
};

}  // namespace verbena::wire
