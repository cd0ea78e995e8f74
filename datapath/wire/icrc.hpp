#pragma once

#include <optional>

#include "base/bytes.hpp"
#include "wire/frame.hpp"

namespace verbena::wire {

// The invariant CRC covers the envelope and the packet. In each function `payload` is the UDP
// payload: the packet, and then the four bytes of its ICRC.

// Whether its size is one that a packet can have. The checks below fail otherwise.
bool can_hold_packet(Bytes payload);

void write_icrc(const Envelope& envelope, MutableBytes payload);

bool icrc_matches(const Envelope& envelope, Bytes payload);

// All that an envelope adds to the ICRC, for packets that share both it and their size.
enum class IcrcSeed : std::uint32_t {};
IcrcSeed icrc_seed(const Envelope& envelope, std::size_t payload_size);
void write_icrc(IcrcSeed seed, MutableBytes payload);
bool icrc_matches(IcrcSeed seed, Bytes payload);

// For sockets, which do not show the IPv4 ID that the ICRC covers: the ID that explains the
// checksum, if any does. It is quickest if that is the envelope's, and for IPv6 it must be.
std::optional<std::uint16_t> implied_ipv4_id(const Envelope& envelope, Bytes payload);

// Flips one of the bits that the ICRC protects. For a random `choice`, each is as likely.
void corrupt(MutableBytes payload, std::uint32_t choice);

}  // namespace verbena::wire
