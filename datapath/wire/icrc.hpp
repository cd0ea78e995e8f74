#pragma once

#include <optional>

#include "base/bytes.hpp"
#include "wire/frame.hpp"

namespace verbena::wire {

// The invariant CRC (ICRC) covers the IP and UDP headers (the Envelope) and the packet. In each
// function `payload` is the UDP payload: the packet, followed by the four bytes of its ICRC.

// Whether `payload` has a valid size for a packet and its ICRC. The checks below fail if not.
bool can_hold_packet(Bytes payload);

void write_icrc(const Envelope& envelope, MutableBytes payload);

bool icrc_matches(const Envelope& envelope, Bytes payload);

// The contribution of the IP and UDP headers to the ICRC. It can be computed once, and reused for
// all packets that have the same envelope and the same size.
enum class IcrcSeed : std::uint32_t {};
IcrcSeed icrc_seed(const Envelope& envelope, std::size_t payload_size);
// Given the seed of an IPv4 envelope whose ID is 0, returns that for another ID. This is much
// faster.
IcrcSeed with_ipv4_id(IcrcSeed seed, std::uint16_t id);
bool icrc_matches(IcrcSeed seed, Bytes payload);

// The ICRC of an outgoing packet that is still being built. The link calls `write` before it sends
// the packet. That is free if the transport has used `copy_data`, and the processor could compute
// the ICRC during the copy.
class PendingIcrc {
 public:
  PendingIcrc(IcrcSeed seed, MutableBytes payload) : payload_{payload}, seed_{seed} {}

  // Copies all of the packet's data to its place, `to`. The headers and the padding must be final.
  void copy_data(MutableBytes to, const std::byte* from);
  void write();

  MutableBytes payload() const { return payload_; }

 private:
  MutableBytes payload_;
  IcrcSeed seed_;
  bool is_written_ = false;
};

// Checks the ICRC of a packet from a UDP socket, which does not reveal the IPv4 ID that the ICRC
// covers. Returns the ID that makes the ICRC correct, or nothing if no ID does. This is fastest if
// `envelope.ipv4_id` is already right. IPv6 has no ID, so there the ICRC must match as it is.
std::optional<std::uint16_t> implied_ipv4_id(const Envelope& envelope, Bytes payload);

// Flips one bit of `payload` that the ICRC protects. If `choice` is random, all such bits are
// equally likely.
void corrupt(MutableBytes payload, std::uint32_t choice);

}  // namespace verbena::wire
