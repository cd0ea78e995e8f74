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

// Who sees to an IPv4 header's checksum.
enum class Checksum : std::uint8_t { ours, offloaded };

// Empty if the header is unsound, or is a fragment's. `bytes` need not hold the payload.
std::optional<Ip> parse_ip(Bytes bytes, Checksum checksum = Checksum::ours);
void build_ip(const Ip& header, std::byte* out, Checksum checksum = Checksum::ours);
// The header as the ICRC sees it: with all ones in the fields that routers may change.
void build_invariant_ip(const Ip& header, std::byte* out);

// The Internet checksum is the complement of a sum of 16-bit words, to which parts add one by one.
class InternetSum {
 public:
  // Only the last part may have an odd size.
  InternetSum& add(Bytes bytes);
  InternetSum& add(std::uint16_t word);
  // 0 if the parts include their right checksum.
  std::uint16_t checksum() const;

 private:
  std::uint64_t sum_ = 0;
};

}  // namespace verbena::wire
