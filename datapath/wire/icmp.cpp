#include "wire/icmp.hpp"

#include <algorithm>
#include <array>

#include "wire/cursor.hpp"
#include "wire/ip.hpp"

namespace verbena::wire {
namespace {

using std::uint16_t, std::uint32_t, std::uint8_t;

// The ICMP and ICMPv6 type numbers, indexed by Icmp::Kind.
constexpr std::array<uint8_t, 2> icmp_types{8, 0};
constexpr std::array<uint8_t, 4> icmpv6_types{128, 129, 135, 136};

constexpr std::size_t icmp_size = 4;
constexpr std::size_t discovery_size = 4 + sizeof(Gid);  // Flags, and the target.
constexpr std::size_t option_unit = 8;
constexpr uint32_t solicited_flag = 1U << 30;
constexpr uint32_t override_flag = 1U << 29;
// Neighbour discovery requires this hop limit, which proves that no router forwarded the message.
constexpr uint8_t discovery_hop_limit = 255;

bool is_echo(Icmp::Kind kind) { return kind <= Icmp::Kind::echo_reply; }
uint8_t mac_option_of(Icmp::Kind kind) { return kind == Icmp::Kind::solicitation ? 1 : 2; }
Protocol icmp_of(const Gid& source) { return source.is_ipv4() ? Protocol::icmp : Protocol::icmpv6; }

std::span<const uint8_t> types_of(Protocol protocol) {
  if (protocol == Protocol::icmp) return icmp_types;
  return icmpv6_types;
}

uint16_t icmp_checksum(const Ip& ip, Bytes message) {
  InternetSum sum;
  if (ip.protocol == Protocol::icmpv6) {
    sum.add(ip.route.source.bytes).add(ip.route.destination.bytes);
    sum.add(ip.payload_size).add(static_cast<uint16_t>(ip.protocol));
  }
  return sum.add(message).checksum();
}

bool parse_discovery(Bytes body, Icmp& message) {
  if (body.size() < discovery_size) return false;
  message.target = Gid::from_ip(body.subspan(4, sizeof(Gid)));
  for (Bytes options = body.subspan(discovery_size); options.size() >= option_unit;) {
    Reader in{options.data()};
    const auto type = in.get<uint8_t>();
    const std::size_t size = in.get<uint8_t>() * option_unit;
    if (size == 0 || size > options.size()) return false;
    if (type == mac_option_of(message.kind)) message.mac = in.get_raw<Mac>();
    options = options.subspan(size);
  }
  return !message.target.is_ipv4();
}

void build_discovery(const Icmp& message, Writer out) {
  const uint32_t answer = override_flag | (message.destination.is_unicast() ? solicited_flag : 0);
  out.put(message.kind == Icmp::Kind::advertisement ? answer : 0);
  out.put_raw(message.target.bytes);
  if (!message.mac) return;
  out.put(mac_option_of(message.kind));
  out.put(uint8_t{1});
  out.put_raw(*message.mac);
}

}  // namespace

std::optional<Icmp> parse_icmp(Bytes bytes) {
  const auto ip = parse_ip(bytes);
  if (!ip || ip->protocol != icmp_of(ip->route.source) || ip->payload_size < icmp_size + 4 ||
      ip->payload_size > bytes.size() - ip->size())
    return std::nullopt;
  const Bytes whole = bytes.subspan(ip->size(), ip->payload_size);
  const auto types = types_of(ip->protocol);
  const auto type = std::ranges::find(types, std::to_integer<uint8_t>(whole[0]));
  if (type == types.end() || whole[1] != std::byte{0} || icmp_checksum(*ip, whole) != 0)
    return std::nullopt;

  Icmp message{static_cast<Icmp::Kind>(type - types.begin()), ip->route.source,
               ip->route.destination};
  const Bytes body = whole.subspan(icmp_size);
  if (is_echo(message.kind))
    message.echo = body;
  else if (ip->route.hop_limit != discovery_hop_limit || !parse_discovery(body, message))
    return std::nullopt;
  return message;
}

std::vector<std::byte> build_icmp(const Icmp& message) {
  const bool echoes = is_echo(message.kind);
  const std::size_t body_size =
      echoes ? message.echo.size() : discovery_size + (message.mac ? option_unit : 0);
  const Ip ip{{.source = message.source,
               .destination = message.destination,
               .hop_limit = echoes ? Route::default_hop_limit : discovery_hop_limit},
              icmp_of(message.source),
              static_cast<uint16_t>(icmp_size + body_size)};
  std::vector<std::byte> bytes(ip.size() + ip.payload_size);
  build_ip(ip, bytes.data());

  const MutableBytes whole = std::span{bytes}.subspan(ip.size());
  Writer{whole.data()}.put(types_of(ip.protocol)[static_cast<std::size_t>(message.kind)]);
  if (echoes)
    std::ranges::copy(message.echo, whole.begin() + icmp_size);
  else
    build_discovery(message, Writer{&whole[icmp_size]});
  Writer{&whole[2]}.put(icmp_checksum(ip, whole));
  return bytes;
}

Gid all_nodes_group() {
  Gid group{{std::byte{0xff}, std::byte{2}}};
  group.bytes.back() = std::byte{1};
  return group;
}

Gid solicited_node_group(const Gid& address) {
  Gid group = all_nodes_group();
  group.bytes[11] = std::byte{1};
  group.bytes[12] = std::byte{0xff};
  std::ranges::copy(address.ip().last(3), group.bytes.end() - 3);
  return group;
}

}  // namespace verbena::wire
