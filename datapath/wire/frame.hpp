#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "wire/ethernet.hpp"
#include "wire/ip.hpp"

namespace verbena::wire {

// What RoCEv2 wraps around a packet:  Ethernet | IP | UDP | packet | ICRC

inline constexpr std::uint16_t roce_port = 4791;
inline constexpr std::uint32_t udp_size = 8;
inline constexpr std::uint32_t icrc_size = 4;

// The IP and UDP headers.
struct Envelope {
  std::uint32_t size() const { return (route.source.is_ipv4() ? ipv4_size : ipv6_size) + udp_size; }

  Route route;
  std::uint16_t source_port = 0;
  std::uint16_t ipv4_id = 0;
  std::uint16_t ipv4_flags = dont_fragment;
};

struct Datagram {
  Envelope envelope;
  Bytes payload;  // The packet and its ICRC.
};

// Reads from the IP header on. Empty unless it is a sound, whole UDP datagram to the RoCEv2 port.
std::optional<Datagram> parse_datagram(Bytes bytes, Checksum checksum = Checksum::ours);

// Writes `envelope.size()` bytes, for a payload that includes the ICRC. The UDP checksum is zero,
// as the ICRC does its job.
void build_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out,
                    Checksum checksum = Checksum::ours);

// The same bytes as the ICRC sees them: with all ones in the fields that routers may change.
void build_invariant_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out);

// What a UD receive finds in front of its data: the IPv6 header, or zeros and the IPv4 header.
using Grh = std::array<std::byte, ipv6_size>;
Grh grh_of(const Route& route, std::size_t packet_size);
// Empty unless `grh_of` could have made it.
std::optional<Route> parse_grh(Grh grh);

// The size of the largest IP packet that a path of this MTU needs.
std::uint32_t link_mtu_for(std::uint32_t path_mtu);
// The largest path MTU whose packets fit an IP packet of `link_mtu` bytes, or 0 if none does.
std::uint32_t path_mtu_within(std::uint32_t link_mtu);

}  // namespace verbena::wire
