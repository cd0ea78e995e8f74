#include "wire/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

namespace verbena::wire {
namespace {

constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

unsigned octet(Bytes bytes, std::size_t index) { return std::to_integer<unsigned>(bytes[index]); }

bool is_zero(Bytes bytes) {
  return std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

Guid guid_of(const Mac& mac) {
  const std::byte local_bit{2};
  return {mac[0] ^ local_bit, mac[1], mac[2], std::byte{0xff},
          std::byte{0xfe},    mac[3], mac[4], mac[5]};
}

// LID 0 is reserved, so the host whose bits are all zero takes the one after the others.
Lid lid_of(const Gid& gid) {
  const Gid address = address_in(gid).value_or(gid);
  if (!address.is_ipv4() || address.is_wildcard()) return Lid::none;
  const auto bits =
      static_cast<std::uint16_t>(octet(address.ip(), 2) % 128 << 8 | octet(address.ip(), 3));
  return bits == 0 ? Lid::last_host : Lid{bits};
}

Gid address_of(Lid lid, const Gid& neighbour) {
  const auto bits = static_cast<unsigned>(lid) % 0x8000;
  Gid address = neighbour;
  address.bytes[14] = (address.bytes[14] & std::byte{0x80}) | static_cast<std::byte>(bits >> 8);
  address.bytes[15] = static_cast<std::byte>(bits);
  return address;
}

// It starts with the device's vendor ID.
Guid port_guid_of(const Gid& ipv4) {
  Guid guid{std::byte{0x02}, std::byte{0x76}, std::byte{0x62}};
  std::ranges::copy(Bytes{ipv4.bytes}.last(4), guid.end() - 4);
  return guid;
}

std::optional<Gid> address_in(const Gid& port_gid) {
  const Gid address = Gid::from_ip(Bytes{port_gid.bytes}.last(4));
  return port_gid_of(address) == port_gid ? std::optional{address} : std::nullopt;
}

Gid Gid::from_ip(Bytes address) {
  Gid gid;
  std::memcpy(gid.bytes.data(), ipv4_prefix.data(), ipv4_prefix.size());
  std::ranges::copy(address, gid.bytes.end() - address.size());
  return gid;
}

Gid Gid::link_local(const Guid& guid) {
  Gid gid{{std::byte{0xfe}, std::byte{0x80}}};
  std::ranges::copy(guid, gid.bytes.end() - guid.size());
  return gid;
}

Gid Gid::wildcard(bool ipv4) { return ipv4 ? from_ip({}) : Gid{}; }

std::optional<Gid> Gid::parse(const std::string& text) {
  Gid gid;
  if (inet_pton(AF_INET6, text.c_str(), gid.bytes.data()) == 1) return gid;
  if (inet_pton(AF_INET, text.c_str(), gid.bytes.data()) == 1)
    return from_ip(Bytes{gid.bytes}.first(4));
  return std::nullopt;
}

bool Gid::is_ipv4() const {
  return std::memcmp(bytes.data(), ipv4_prefix.data(), ipv4_prefix.size()) == 0;
}

bool Gid::is_link_local() const {
  return octet(bytes, 0) == 0xfe && (octet(bytes, 1) & 0xc0) == 0x80;
}

bool Gid::is_loopback() const {
  if (is_ipv4()) return octet(ip(), 0) == 127;
  return is_zero(ip().first(15)) && octet(bytes, 15) == 1;
}

bool Gid::is_unicast() const { return !is_zero(ip()) && octet(ip(), 0) < (is_ipv4() ? 224 : 255); }

bool Gid::is_multicast() const {
  return is_ipv4() ? octet(ip(), 0) >> 4 == 0xe : octet(ip(), 0) == 0xff;
}

std::string Gid::to_string() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(is_ipv4() ? AF_INET : AF_INET6, ip().data(), text.data(), text.size());
  return text.data();
}

Mac mac_of_group(const Gid& group) {
  const Bytes ip = group.ip();
  if (!group.is_ipv4()) return {std::byte{0x33}, std::byte{0x33}, ip[12], ip[13], ip[14], ip[15]};
  return {std::byte{1}, std::byte{0}, std::byte{0x5e}, ip[1] & std::byte{0x7f}, ip[2], ip[3]};
}

bool Subnet::contains(const Gid& other) const {
  const Bytes ours = address.ip();
  const Bytes theirs = other.ip();
  if (ours.size() != theirs.size()) return false;
  for (unsigned bit = 0; bit < prefix_length; ++bit)
    if ((octet(ours, bit / 8) ^ octet(theirs, bit / 8)) & (0x80U >> bit % 8)) return false;
  return true;
}

}  // namespace verbena::wire
