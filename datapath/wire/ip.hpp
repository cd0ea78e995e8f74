#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "wire/address.hpp"

namespace verbena::wire {

inline constexpr std::uint32_t ipv4_size = 20;
inline constexpr std::uint32_t ipv6_size = 40;
inline constexpr std::uint16_t dont_fragment = 0x4000;

enum class Protocol : std::uint8_t { icmp = 1, udp = 17, icmpv6 = 58 };

// An IPv4 or IPv6 header, with no options or extensions.
struct Ip {
  std::uint32_t size() const { return route.source.is_ipv4() ? ipv4_size : ipv6_size; }

  Route route;
  Protocol protocol{};
  std::uint16_t payload_size = 0;
  std::uint16_t ipv4_id = 0;
  std::uint16_t ipv4_flags = dont_fragment;
};

// Whether we compute and verify the IPv4 header checksum, or it is offloaded to the NIC.
enum class Checksum : std::uint8_t { ours, offloaded };

// Returns nothing if the header is invalid or belongs to a fragment. `bytes` need not include the
// payload.
std::optional<Ip> parse_ip(Bytes bytes, Checksum checksum = Checksum::ours);
void build_ip(const Ip& header, std::byte* out, Checksum checksum = Checksum::ours);
// Writes the header as input for the ICRC: the fields that routers may change are set to all ones.
void build_invariant_ip(const Ip& header, std::byte* out);

// Computes the Internet checksum (the complement of a sum of 16-bit words) over data that is added
// in parts.
class InternetSum {
 public:
  // Only the last part may have an odd size.
  InternetSum& add(Bytes bytes);
  InternetSum& add(std::uint16_t word);
  // Returns 0 if the data that was added includes its own correct checksum.
  std::uint16_t checksum() const;

 private:
  std::uint64_t sum_ = 0;
};

}  // namespace verbena::wire
