#include "wire/ethernet.hpp"

#include "wire/cursor.hpp"

namespace verbena::wire {

using std::uint16_t;

std::optional<Ethernet> parse_ethernet(Bytes frame) {
  if (frame.size() < ethernet_size) return std::nullopt;
  Reader in{frame.data()};
  Ethernet ethernet{in.get_raw<Mac>(), in.get_raw<Mac>(), EtherType{in.get<uint16_t>()}};
  if (ethernet.type != EtherType::vlan) return ethernet;

  if (frame.size() < ethernet_size + vlan_tag_size) return std::nullopt;
  const auto tag = in.get<uint16_t>();
  ethernet.tag = {static_cast<uint16_t>(tag & 0xfff), static_cast<std::uint8_t>(tag >> 13)};
  ethernet.type = EtherType{in.get<uint16_t>()};
  return ethernet;
}

void build_ethernet(const Ethernet& ethernet, std::byte* out) {
  Writer writer{out};
  writer.put_raw(ethernet.destination);
  writer.put_raw(ethernet.source);
  if (ethernet.tag) {
    writer.put(static_cast<uint16_t>(EtherType::vlan));
    writer.put(static_cast<uint16_t>(ethernet.tag->priority << 13 | ethernet.tag->id));
  }
  writer.put(static_cast<uint16_t>(ethernet.type));
}

}  // namespace verbena::wire
