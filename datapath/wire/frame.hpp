#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "wire/ethernet.hpp"
#include "wire/headers.hpp"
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

// Parses `bytes`, which starts at the IP header. Returns nothing unless it is a valid, complete UDP
// datagram to the RoCEv2 port.
std::optional<Datagram> parse_datagram(Bytes bytes, Checksum checksum = Checksum::ours);

// Returns the destination QP of an Ethernet frame that looks like RoCEv2. It reads only a few
// fields, so the frame may still be invalid. It accepts every frame that `parse_datagram` would, if
// that is long enough for a BTH.
std::optional<Qpn> peek_destination(Bytes frame);

// Writes the IP and UDP headers, which take `envelope.size()` bytes. `payload_size` includes the
// ICRC. The UDP checksum is zero, because the ICRC already protects the packet.
void build_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out,
                    Checksum checksum = Checksum::ours);

// Writes the IP and UDP headers as input for the ICRC: the fields that routers may change are set
// to all ones.
void build_invariant_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out);

// The 40-byte GRH at the start of a UD receive buffer. On RoCEv2 it holds the IPv6 header, or 20
// zero bytes followed by the IPv4 header.
using Grh = std::array<std::byte, ipv6_size>;
Grh grh_of(const Route& route, std::size_t packet_size);
// The GRH as an InfiniBand port reports it, which has the layout of an IPv6 header.
Grh infiniband_grh_of(const Route& route, IbAddressing addressing, std::size_t packet_size);
// Returns nothing unless `grh` holds a valid IP header of a UDP packet, as `grh_of` writes.
std::optional<Route> parse_grh(Grh grh);

// The size of the largest IP packet that a path of this MTU needs.
std::uint32_t link_mtu_for(std::uint32_t path_mtu);
// The largest path MTU whose packets fit an IP packet of `link_mtu` bytes, or 0 if none does.
std::uint32_t path_mtu_within(std::uint32_t link_mtu);

}  // namespace verbena::wire
