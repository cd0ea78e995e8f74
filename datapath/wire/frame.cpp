#include "wire/frame.hpp"

#include "wire/cursor.hpp"
#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

using std::uint16_t, std::uint32_t;

Ip ip_header_of(const Envelope& envelope, std::size_t payload_size) {
  return {envelope.route, Protocol::udp, static_cast<uint16_t>(udp_size + payload_size),
          envelope.ipv4_id, envelope.ipv4_flags};
}

void write_udp(const Envelope& envelope, const Ip& ip, uint16_t checksum, std::byte* start) {
  Writer out{start + ip.size()};
  out.put(envelope.source_port);
  out.put(roce_port);
  out.put(ip.payload_size);
  out.put(checksum);
}

}  // namespace

std::optional<Datagram> parse_datagram(Bytes bytes, Checksum checksum) {
  const auto ip = parse_ip(bytes, checksum);
  if (!ip || ip->protocol != Protocol::udp || ip->payload_size < udp_size ||
      ip->payload_size > bytes.size() - ip->size())
    return std::nullopt;
  const Bytes udp = bytes.subspan(ip->size(), ip->payload_size);
  Reader in{udp.data()};
  const auto source_port = in.get<uint16_t>();
  if (in.get<uint16_t>() != roce_port || in.get<uint16_t>() != udp.size()) return std::nullopt;
  return Datagram{{ip->route, source_port, ip->ipv4_id, ip->ipv4_flags}, udp.subspan(udp_size)};
}

std::optional<Qpn> peek_destination(Bytes frame) {
  if (frame.size() < ethernet_size + ipv4_size + udp_size + bth_size) return std::nullopt;
  const auto word_at = [&](std::size_t offset) { return Reader{&frame[offset]}.get<uint16_t>(); };
  const bool is_tagged = EtherType{word_at(ethernet_size - 2)} == EtherType::vlan;
  const std::size_t ip = ethernet_size + (is_tagged ? vlan_tag_size : 0);
  const EtherType type{word_at(ip - 2)};
  const bool is_ipv4 = type == EtherType::ipv4;
  const std::size_t protocol = ip + (is_ipv4 ? 9 : 6);
  const std::size_t udp = ip + (is_ipv4 ? ipv4_size : ipv6_size);
  if ((!is_ipv4 && type != EtherType::ipv6) || frame.size() < udp + udp_size + bth_size ||
      static_cast<Protocol>(frame[protocol]) != Protocol::udp || word_at(udp + 2) != roce_port)
    return std::nullopt;
  return Qpn{Reader{&frame[udp + udp_size + 4]}.get<uint32_t>() & max_qpn};
}

void build_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out,
                    Checksum checksum) {
  const Ip ip = ip_header_of(envelope, payload_size);
  build_ip(ip, out, checksum);
  write_udp(envelope, ip, 0, out);
}

void build_invariant_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out) {
  const Ip ip = ip_header_of(envelope, payload_size);
  build_invariant_ip(ip, out);
  write_udp(envelope, ip, 0xffff, out);
}

Grh grh_of(const Route& route, std::size_t packet_size) {
  Grh grh{};
  const Ip ip = ip_header_of({route}, packet_size + icrc_size);
  build_ip(ip, &grh[grh.size() - ip.size()]);
  return grh;
}

Grh infiniband_grh_of(const Route& route, IbAddressing addressing, std::size_t packet_size) {
  constexpr std::uint8_t next_is_bth = 0x1b;
  const auto shown = [&](const Gid& address, std::uint8_t flag) {
    return addressing.has(flag) ? port_gid_of(address) : address;
  };
  Grh grh{};
  Writer out{grh.data()};
  out.put(6U << 28 | route.flow_info());
  out.put(static_cast<uint16_t>(packet_size + icrc_size));
  out.put(next_is_bth);
  out.put(route.hop_limit);
  out.put_raw(shown(route.source, IbAddressing::from_port_gid).bytes);
  out.put_raw(shown(route.destination, IbAddressing::to_port_gid).bytes);
  return grh;
}

std::optional<Route> parse_grh(Grh grh) {
  const bool is_ipv6 = (grh[0] >> 4) == std::byte{6};
  const auto ip = parse_ip(Bytes{grh}.last(is_ipv6 ? ipv6_size : ipv4_size));
  if (!ip || ip->protocol != Protocol::udp || ip->payload_size == 0) return std::nullopt;
  return ip->route;
}

uint32_t link_mtu_for(uint32_t path_mtu) {
  return ipv6_size + udp_size + max_header_size + path_mtu + icrc_size;
}

uint32_t path_mtu_within(uint32_t link_mtu) {
  for (uint32_t mtu = max_mtu; mtu >= min_mtu; mtu /= 2)
    if (link_mtu_for(mtu) <= link_mtu) return mtu;
  return 0;
}

}  // namespace verbena::wire
