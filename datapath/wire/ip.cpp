#include "wire/ip.hpp"

#include "wire/cursor.hpp"

namespace verbena::wire {
namespace {

using std::uint16_t, std::uint32_t, std::uint8_t;

constexpr uint8_t ipv4_without_options = 0x45;
constexpr uint16_t fragment_mask = 0x3fff;
constexpr std::size_t ipv4_checksum_offset = 10;

std::optional<Ip> parse_ipv4(Bytes bytes, Checksum checksum) {
  if (checksum == Checksum::ours && InternetSum{}.add(bytes).checksum() != 0) return std::nullopt;
  Reader in{bytes.data()};
  Ip header;
  if (in.get<uint8_t>() != ipv4_without_options) return std::nullopt;
  header.route.traffic_class = in.get<uint8_t>();
  const auto length = in.get<uint16_t>();
  header.payload_size = static_cast<uint16_t>(length - ipv4_size);
  header.ipv4_id = in.get<uint16_t>();
  header.ipv4_flags = in.get<uint16_t>();
  header.route.hop_limit = in.get<uint8_t>();
  header.protocol = Protocol{in.get<uint8_t>()};
  in.take(2);
  header.route.source = Gid::from_ip(in.take(4));
  header.route.destination = Gid::from_ip(in.take(4));
  if (length < ipv4_size || (header.ipv4_flags & fragment_mask) != 0) return std::nullopt;
  return header;
}

std::optional<Ip> parse_ipv6(Bytes bytes) {
  Reader in{bytes.data()};
  Ip header;
  header.route.set_flow_info(in.get<uint32_t>());
  header.payload_size = in.get<uint16_t>();
  header.protocol = Protocol{in.get<uint8_t>()};
  header.route.hop_limit = in.get<uint8_t>();
  header.route.source = Gid::from_ip(in.take(16));
  header.route.destination = Gid::from_ip(in.take(16));
  if (header.route.source.is_ipv4() || header.route.destination.is_ipv4()) return std::nullopt;
  return header;
}

// `variant` is ORed into every field that routers may change. It is 0 for a real header, and all
// ones for the ICRC's input.
void write_ip(const Ip& header, uint32_t variant, Writer out) {
  const Route& route = header.route;
  if (route.source.is_ipv4()) {
    out.put(ipv4_without_options);
    out.put(static_cast<uint8_t>(route.traffic_class | variant));
    out.put(static_cast<uint16_t>(ipv4_size + header.payload_size));
    out.put(header.ipv4_id);
    out.put(header.ipv4_flags);
    out.put(static_cast<uint8_t>(route.hop_limit | variant));
    out.put(static_cast<uint8_t>(header.protocol));
    out.put(static_cast<uint16_t>(variant));
    out.put_raw(Bytes{route.source.bytes}.last<4>());
    out.put_raw(Bytes{route.destination.bytes}.last<4>());
  } else {
    out.put(6U << 28 | route.flow_info() | variant >> 4);
    out.put(header.payload_size);
    out.put(static_cast<uint8_t>(header.protocol));
    out.put(static_cast<uint8_t>(route.hop_limit | variant));
    out.put_raw(route.source.bytes);
    out.put_raw(route.destination.bytes);
  }
}

}  // namespace

std::optional<Ip> parse_ip(Bytes bytes, Checksum checksum) {
  if (bytes.size() < ipv4_size) return std::nullopt;
  if ((bytes[0] >> 4) != std::byte{6}) return parse_ipv4(bytes.first(ipv4_size), checksum);
  return bytes.size() < ipv6_size ? std::nullopt : parse_ipv6(bytes);
}

void build_ip(const Ip& header, std::byte* out, Checksum checksum) {
  write_ip(header, 0, Writer{out});
  if (checksum == Checksum::ours && header.route.source.is_ipv4())
    Writer{out + ipv4_checksum_offset}.put(InternetSum{}.add({out, ipv4_size}).checksum());
}

void build_invariant_ip(const Ip& header, std::byte* out) { write_ip(header, ~0U, Writer{out}); }

InternetSum& InternetSum::add(Bytes bytes) {
  Reader in{bytes.data()};
  for (std::size_t word = 0; word < bytes.size() / 2; ++word) sum_ += in.get<uint16_t>();
  if (bytes.size() % 2 != 0) sum_ += in.get<uint8_t>() << 8;
  return *this;
}

InternetSum& InternetSum::add(uint16_t word) {
  sum_ += word;
  return *this;
}

uint16_t InternetSum::checksum() const {
  std::uint64_t sum = sum_;
  while (sum >> 16 != 0) sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<uint16_t>(~sum);
}

}  // namespace verbena::wire
