#include "wire/arp.hpp"

#include <cstring>

#include "wire/cursor.hpp"
#include "wire/ethernet.hpp"

namespace verbena::wire {
namespace {

constexpr std::size_t arp_size = 28;
// Hardware type Ethernet, protocol IPv4, and addresses of 6 and 4 bytes.
constexpr std::uint64_t preamble = 0x0001'0800'06'04;

}  // namespace

std::optional<Arp> parse_arp(Bytes bytes) {
  if (bytes.size() < arp_size) return std::nullopt;
  Reader in{bytes.data()};
  if (in.get<std::uint64_t, 6>() != preamble) return std::nullopt;
  const Arp::Kind kind{in.get<std::uint16_t>()};
  if (kind != Arp::Kind::request && kind != Arp::Kind::reply) return std::nullopt;
  return Arp{kind, in.get_raw<Mac>(), Gid::from_ip(in.take(4)), in.get_raw<Mac>(),
             Gid::from_ip(in.take(4))};
}

void build_arp_frame(const Arp& arp, std::byte* out) {
  std::memset(out, 0, arp_frame_size);
  Ethernet ethernet{arp.target_mac, arp.sender_mac, EtherType::arp};
  if (arp.kind == Arp::Kind::request) ethernet.destination.fill(std::byte{0xff});
  build_ethernet(ethernet, out);

  Writer writer{out + ethernet_size};
  writer.put<std::uint64_t, 6>(preamble);
  writer.put(static_cast<std::uint16_t>(arp.kind));
  writer.put_raw(arp.sender_mac);
  writer.put_raw(arp.sender.ip());
  writer.put_raw(arp.target_mac);
  writer.put_raw(arp.target.ip());
}

}  // namespace verbena::wire
