// Fuzzes every packet parser. Whatever a parser accepts, the matching builder must reproduce.

#include <algorithm>

#include "fuzz/fuzz.hpp"
#include "wire/arp.hpp"
#include "wire/cursor.hpp"
#include "wire/icmp.hpp"
#include "wire/icrc.hpp"
#include "wire/mad.hpp"

namespace verbena::fuzz {
namespace {

using wire::Envelope, wire::Gid, wire::Grh, wire::Mad, wire::MadPacket, wire::Packet;

std::vector<std::byte> rebuilt(const Packet& packet) {
  const auto size = static_cast<std::uint32_t>(packet.payload.size());
  std::vector<std::byte> bytes(packet_size(packet.bth.opcode, size));
  std::ranges::copy(packet.payload, build(packet, size, bytes.data()).begin());
  return bytes;
}

void parse_packet(Bytes bytes) {
  Packet packet;
  if (!parse(bytes, packet)) return;
  const std::vector<std::byte> clean = rebuilt(packet);
  expect(clean.size() == bytes.size(), "a packet keeps its size");
  Packet again;
  expect(parse(clean, again) && rebuilt(again) == clean, "a packet survives a round trip");

  const std::optional<Mad> mad = parse_mad(packet);
  if (!mad) return;
  const MadPacket built = build_mad(*mad, {});
  expect(parse(built, again), "a CM message is a packet");
  const std::optional<Mad> second = parse_mad(again);
  expect(second && build_mad(*second, {}) == built, "a CM message survives a round trip");
}

void parse_udp(const Envelope& envelope, Bytes payload) {
  const bool matches = icrc_matches(envelope, payload);
  expect(implied_ipv4_id(envelope, payload) || !matches, "the true ID explains the ICRC");
  if (wire::can_hold_packet(payload)) parse_packet(payload.first(payload.size() - wire::icrc_size));
}

// Overwrites two bytes of the body to make the checksum valid. Otherwise the code after the
// checksum test would never be reached.
void parse_as_icmp(Bytes body) {
  wire::parse_icmp(body);
  if (body.size() < 8) return;
  const wire::Ip ip{
      {.hop_limit = 255}, wire::Protocol::icmpv6, static_cast<std::uint16_t>(body.size())};
  std::vector<std::byte> packet(ip.size() + body.size());
  build_ip(ip, packet.data());
  std::ranges::copy(body, &packet[ip.size()]);
  const std::uint16_t rest = wire::InternetSum{}
                                 .add(ip.payload_size)
                                 .add(58)
                                 .add(body.first(2))
                                 .add(body.subspan(4))
                                 .checksum();
  wire::Writer{&packet[ip.size() + 2]}.put(rest);

  const auto message = wire::parse_icmp(packet);
  if (!message) return;
  const std::vector<std::byte> built = build_icmp(*message);
  const auto again = wire::parse_icmp(built);
  expect(again && build_icmp(*again) == built, "an ICMP message survives a round trip");
}

}  // namespace

void packets(Input& input) {
  // Random bytes would never pass the checksums and the long runs of constant fields, so some
  // inputs are given valid headers.
  const bool has_sound_envelope = input.flag();
  MadPacket mad = wire::build_mad({.body = wire::Req{}}, {});
  const std::size_t from = input.up_to(mad.size());
  const auto bytes = input.ConsumeBytes<std::byte>(input.remaining_bytes());

  parse_packet(bytes);
  std::copy_n(bytes.begin(), std::min(bytes.size(), mad.size() - from), mad.begin() + from);
  parse_packet(mad);
  wire::parse_ethernet(bytes);
  wire::parse_arp(bytes);
  parse_as_icmp(bytes);
  if (Grh grh{}; bytes.size() >= grh.size()) {
    std::copy_n(bytes.begin(), grh.size(), grh.begin());
    wire::parse_grh(grh);
  }

  const Envelope envelope{{Gid::wildcard(true), Gid::wildcard(true)}};
  std::vector<std::byte> frame(has_sound_envelope ? envelope.size() : 0);
  if (has_sound_envelope) build_envelope(envelope, bytes.size(), frame.data());
  frame.insert(frame.end(), bytes.begin(), bytes.end());
  frame.shrink_to_fit();
  if (const auto datagram = wire::parse_datagram(frame))
    parse_udp(datagram->envelope, datagram->payload);
}

}  // namespace verbena::fuzz
