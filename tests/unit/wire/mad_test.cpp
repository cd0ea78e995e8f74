#include "wire/mad.hpp"

#include <gtest/gtest.h>

namespace verbena::wire {
namespace {

std::optional<Mad> parse_whole(Bytes bytes) {
  Packet packet;
  return parse(bytes, packet) ? parse_mad(packet) : std::nullopt;
}

// Builds a MAD, replaces one byte of the packet, and parses the result.
std::optional<Mad> parse_changed(const Mad::Body& body, std::size_t offset, int value) {
  MadPacket packet = build_mad({.body = body}, {});
  EXPECT_TRUE(parse_whole(packet));
  packet.at(offset) = static_cast<std::byte>(value);
  return parse_whole(packet);
}

TEST(MadParser, RefusesAnotherLengthKeyClassOrAttribute) {
  const MadPacket packet = build_mad({.body = Rtu{}}, {});
  EXPECT_FALSE(parse_whole(Bytes{packet}.first(packet.size() - 4)));
  EXPECT_FALSE(parse_changed(Rtu{}, bth_size, 0));
  for (std::size_t byte = 0; byte < 4; ++byte)
    EXPECT_FALSE(parse_changed(Rtu{}, mad_offset::header + byte, 9));
  for (const int attribute : {0x00, 0x0f, 0x19, 0xff})
    EXPECT_FALSE(parse_changed(Rtu{}, mad_offset::attribute + 1, attribute));
}

TEST(MadParser, RefusesEachEnumOutsideItsList) {
  constexpr std::size_t body = mad_offset::body;
  EXPECT_FALSE(parse_changed(Req{}, body + 43, 2 << 1)) << "reliable datagram";
  EXPECT_FALSE(parse_changed(Req{}, body + 43, 3 << 1)) << "extended, but not XRC";
  for (const int mtu : {0, 6, 15}) EXPECT_FALSE(parse_changed(Req{}, body + 50, mtu << 4));
  EXPECT_FALSE(parse_changed(Mra{}, body + 8, 3 << 6));
  EXPECT_FALSE(parse_changed(Rej{}, body + 8, 3 << 6));
  EXPECT_FALSE(parse_changed(Rej{}, body + 9, 73 << 1)) << "more information than has room";
  EXPECT_FALSE(parse_changed(SidrRep{}, body + 4, 6));
}

TEST(MadParser, LeavesOutAnIpHeaderOfAnUnknownVersion) {
  const SidrReq req{.ip = IpHeader{}};
  EXPECT_TRUE(parse_changed(req, mad_offset::body + 17, 0x40)->ip());
  EXPECT_FALSE(parse_changed(req, mad_offset::body + 17, 0x50)->ip());
  EXPECT_FALSE(parse_changed(req, mad_offset::body + 16, 0x10)->ip());
}

TEST(MadParser, FindsTheQpOfAnXrcReplyInLocalEecn) {
  const MadPacket packet = build_mad({.body = Rep{.qp = {Qpn{0xabcdef}}, .is_xrc = true}}, {});
  EXPECT_EQ(packet.at(mad_offset::body + 12), std::byte{0}) << "Local QPN";
  EXPECT_EQ(packet.at(mad_offset::body + 16), std::byte{0xab}) << "Local EECN";
  EXPECT_EQ(std::get<Rep>(parse_whole(packet).value().body).qp.qpn, Qpn{0xabcdef});
}

TEST(MadParser, KeepsTheTransportAndIpv6Addresses) {
  const IpHeader ip{7, Gid::parse("2001:db8::1").value(), Gid::parse("2001:db8::2").value()};
  for (const Service transport : {Service::rc, Service::uc, Service::xrc}) {
    const Mad mad =
        parse_whole(build_mad({.body = Req{.transport = transport, .ip = ip}}, {})).value();
    EXPECT_EQ(std::get<Req>(mad.body).transport, transport);
    EXPECT_EQ(mad.ip()->source, ip.source);
    EXPECT_EQ(mad.ip()->destination, ip.destination);
  }
}

}  // namespace
}  // namespace verbena::wire
