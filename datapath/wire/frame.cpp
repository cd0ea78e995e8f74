#include "wire/frame.hpp"

#include "wire/cursor.hpp"
#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

using std::uint16_t, std::uint32_t, std::uint8_t;

constexpr uint8_t ipv4_without_options = 0x45;
constexpr uint8_t udp_protocol = 17;
constexpr uint16_t fragment_mask = 0x3fff;
constexpr std::size_t ipv4_checksum_offset = 10;

uint16_t ipv4_checksum(const std::byte* header) {
  Reader in{header};
  uint32_t sum = 0;
  for (uint32_t word = 0; word < ipv4_size / 2; ++word) sum += in.get<uint16_t>();
  sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~(sum + (sum >> 16)));
}

// Each of these reads a whole header, and returns the length of the IP payload. That is 0 if the
// header is unsound or not followed by UDP.
std::size_t parse_ipv4(const std::byte* header, Envelope& envelope) {
  Reader in{header};
  if (ipv4_checksum(header) != 0 || in.get<uint8_t>() != ipv4_without_options) return 0;
  envelope.route.traffic_class = in.get<uint8_t>();
  const std::size_t length = in.get<uint16_t>();
  envelope.ipv4_id = in.get<uint16_t>();
  envelope.ipv4_flags = in.get<uint16_t>();
  envelope.route.hop_limit = in.get<uint8_t>();
  if (in.get<uint8_t>() != udp_protocol || (envelope.ipv4_flags & fragment_mask) != 0) return 0;
  in.take(2);
  envelope.route.source = Gid::from_ip(in.take(4));
  envelope.route.destination = Gid::from_ip(in.take(4));
  return length < ipv4_size ? 0 : length - ipv4_size;
}

std::size_t parse_ipv6(const std::byte* header, Envelope& envelope) {
  Reader in{header};
  envelope.route.set_flow_info(in.get<uint32_t>());
  const std::size_t length = in.get<uint16_t>();
  if (in.get<uint8_t>() != udp_protocol) return 0;
  envelope.route.hop_limit = in.get<uint8_t>();
  envelope.route.source = Gid::from_ip(in.take(16));
  envelope.route.destination = Gid::from_ip(in.take(16));
  return envelope.route.source.is_ipv4() || envelope.route.destination.is_ipv4() ? 0 : length;
}

bool starts_as_ipv6(Bytes bytes) { return !bytes.empty() && (bytes[0] >> 4) == std::byte{6}; }

// `variant` is ORed into every field that may change on the way: all zeros, or all ones.
void write_envelope(const Envelope& envelope, std::size_t payload_size, uint32_t variant,
                    Writer out) {
  const Route& route = envelope.route;
  const auto udp_length = static_cast<uint16_t>(udp_size + payload_size);
  if (route.source.is_ipv4()) {
    out.put(ipv4_without_options);
    out.put(static_cast<uint8_t>(route.traffic_class | variant));
    out.put(static_cast<uint16_t>(ipv4_size + udp_length));
    out.put(envelope.ipv4_id);
    out.put(envelope.ipv4_flags);
    out.put(static_cast<uint8_t>(route.hop_limit | variant));
    out.put(udp_protocol);
    out.put(static_cast<uint16_t>(variant));
    out.put_raw(Bytes{route.source.bytes}.last<4>());
    out.put_raw(Bytes{route.destination.bytes}.last<4>());
  } else {
    out.put(6U << 28 | route.flow_info() | variant >> 4);
    out.put(udp_length);
    out.put(udp_protocol);
    out.put(static_cast<uint8_t>(route.hop_limit | variant));
    out.put_raw(route.source.bytes);
    out.put_raw(route.destination.bytes);
  }
  out.put(envelope.source_port);
  out.put(roce_port);
  out.put(udp_length);
  out.put(static_cast<uint16_t>(variant));
}

}  // namespace

std::optional<Ethernet> parse_ethernet(Bytes frame) {
  if (frame.size() < ethernet_size) return std::nullopt;
  Reader in{frame.data()};
  return Ethernet{in.get_raw<Mac>(), in.get_raw<Mac>(), EtherType{in.get<uint16_t>()}};
}

void build_ethernet(const Ethernet& ethernet, std::byte* out) {
  Writer writer{out};
  writer.put_raw(ethernet.destination);
  writer.put_raw(ethernet.source);
  writer.put(static_cast<uint16_t>(ethernet.type));
}

std::optional<Datagram> parse_datagram(Bytes bytes) {
  Datagram datagram;
  const bool ipv6 = starts_as_ipv6(bytes);
  const std::size_t header_size = ipv6 ? ipv6_size : ipv4_size;
  if (bytes.size() < header_size) return std::nullopt;
  const std::size_t length = (ipv6 ? parse_ipv6 : parse_ipv4)(bytes.data(), datagram.envelope);
  if (length < udp_size || length > bytes.size() - header_size) return std::nullopt;
  const Bytes udp = bytes.subspan(header_size, length);
  Reader in{udp.data()};
  datagram.envelope.source_port = in.get<uint16_t>();
  if (in.get<uint16_t>() != roce_port || in.get<uint16_t>() != udp.size()) return std::nullopt;
  datagram.payload = udp.subspan(udp_size);
  return datagram;
}

void build_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out) {
  write_envelope(envelope, payload_size, 0, Writer{out});
  if (envelope.route.source.is_ipv4()) Writer{out + ipv4_checksum_offset}.put(ipv4_checksum(out));
}

void build_invariant_envelope(const Envelope& envelope, std::size_t payload_size, std::byte* out) {
  write_envelope(envelope, payload_size, ~0U, Writer{out});
}

Grh grh_of(const Route& route, std::size_t packet_size) {
  std::array<std::byte, ipv6_size + udp_size> headers{};
  const Envelope envelope{route};
  build_envelope(envelope, packet_size + icrc_size, &headers[headers.size() - envelope.size()]);
  return Reader{headers.data()}.get_raw<Grh>();
}

std::optional<Route> parse_grh(Grh grh) {
  Envelope envelope;
  const std::size_t length = starts_as_ipv6(grh)
                                 ? parse_ipv6(grh.data(), envelope)
                                 : parse_ipv4(&grh[ipv6_size - ipv4_size], envelope);
  return length != 0 ? std::optional{envelope.route} : std::nullopt;
}

uint32_t path_mtu_within(uint32_t link_mtu) {
  constexpr uint32_t overhead = ipv6_size + udp_size + max_header_size + icrc_size;
  for (uint32_t mtu = max_mtu; mtu >= min_mtu; mtu /= 2)
    if (mtu + overhead <= link_mtu) return mtu;
  return 0;
}

}  // namespace verbena::wire
