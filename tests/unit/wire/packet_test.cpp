#include "wire/packet.hpp"

#include <gtest/gtest.h>

#include <vector>

#include "wire/arp.hpp"
#include "wire/frame.hpp"

namespace verbena::wire {
namespace {

std::vector<std::byte> built(Opcode opcode, std::uint32_t payload_size = 0) {
  std::vector<std::byte> bytes(packet_size(opcode, payload_size));
  build({.bth = {.opcode = opcode}}, payload_size, bytes.data());
  return bytes;
}

bool parses(const std::vector<std::byte>& bytes) {
  Packet packet;
  return parse(bytes, packet);
}

std::vector<std::byte> with_byte(std::vector<std::byte> bytes, std::size_t index, unsigned value) {
  bytes.at(index) = static_cast<std::byte>(value);
  return bytes;
}

TEST(Packet, NeedsAKnownOpcodeAndEveryByteOfItsHeaders) {
  for (unsigned code = 0; code < 256; ++code) {
    const auto opcode = static_cast<Opcode>(code);
    if (info(opcode).operation == Operation::none) {
      EXPECT_FALSE(parses(with_byte(built(Opcode::rc_send_only, 64), 0, code))) << code;
      continue;
    }
    auto bytes = built(opcode);
    EXPECT_TRUE(parses(bytes)) << code;
    while (!bytes.empty()) {
      bytes.pop_back();
      EXPECT_FALSE(parses(bytes)) << code;
    }
  }
}

TEST(Packet, RefusesPayloadsThatCannotBe) {
  EXPECT_TRUE(parses(built(Opcode::rc_send_only, max_mtu)));
  EXPECT_FALSE(parses(built(Opcode::rc_send_only, max_mtu + 1)));
  EXPECT_FALSE(parses(built(Opcode::rc_acknowledge, 4)));
  EXPECT_FALSE(parses(built(Opcode::rc_send_middle, 255))) << "only the last packet has a pad";
  EXPECT_FALSE(parses(with_byte(built(Opcode::rc_send_only), 1, 0x30))) << "a pad with no payload";
}

TEST(Packet, RefusesReservedValues) {
  EXPECT_FALSE(parses(with_byte(built(Opcode::rc_send_only), 1, 0x01))) << "header version";
  EXPECT_FALSE(parses(with_byte(built(Opcode::rc_acknowledge), bth_size, 0x40))) << "ACK kind";
  EXPECT_FALSE(parses(with_byte(built(Opcode::rc_acknowledge), bth_size, 0x65))) << "NAK code";
  EXPECT_FALSE(parses(with_byte(built(Opcode::rc_read_response_only), bth_size, 0x60)));
}

TEST(Psn, WrapsAndGivesHalfTheCircleToThePast) {
  EXPECT_EQ(Psn{0xffffff} + 2, Psn{1});
  EXPECT_EQ(Psn{1}.since(Psn{0xffffff}), 2);
  EXPECT_TRUE(Psn{0xffffff}.is_behind(Psn{0}));
  EXPECT_TRUE(Psn{0x800000}.is_behind(Psn{0}));
  EXPECT_FALSE(Psn{0x7fffff}.is_behind(Psn{0}));
  EXPECT_FALSE(Psn{0}.is_behind(Psn{0}));
}

TEST(PathMtu, IsTheLargestThatFitsTheLink) {
  EXPECT_EQ(path_mtu_within(1500), 1024);
  EXPECT_EQ(path_mtu_within(4096), 2048);
  EXPECT_EQ(path_mtu_within(9000), 4096);
  EXPECT_EQ(path_mtu_within(300), 0);
}

TEST(Subnet, ComparesOnlyThePrefix) {
  const Subnet subnet{*Gid::parse("198.18.0.1"), 15};
  EXPECT_TRUE(subnet.contains(*Gid::parse("198.19.255.1")));
  EXPECT_FALSE(subnet.contains(*Gid::parse("198.20.0.1")));
  EXPECT_FALSE(subnet.contains(*Gid::parse("c612::1")));
}

TEST(Arp, ARequestIsBroadcastAndParsesBack) {
  const Arp request{
      Arp::Kind::request, {std::byte{2}}, *Gid::parse("198.18.0.1"), {}, *Gid::parse("198.18.0.2")};
  std::array<std::byte, arp_frame_size> frame{};
  build_arp_frame(request, frame.data());
  EXPECT_EQ(parse_ethernet(frame)->destination[5], std::byte{0xff});

  const Bytes body = Bytes{frame}.subspan(ethernet_size);
  const Arp parsed = parse_arp(body).value();
  EXPECT_EQ(parsed.sender_mac, request.sender_mac);
  EXPECT_EQ(parsed.sender, request.sender);
  EXPECT_EQ(parsed.target, request.target);
  EXPECT_FALSE(parse_arp(body.first(27)));
}

TEST(Packet, ACnpHasTheBecnBitAndSixteenBytesOfZeros) {
  std::vector bytes(packet_size(Opcode::cnp, 0), std::byte{0xaa});
  build({.bth = {.opcode = Opcode::cnp, .destination = Qpn{0x123456}}}, 0, bytes.data());
  const std::array<std::uint8_t, 28> expected{0x81, 0, 0xff, 0xff, 0x40, 0x12, 0x34, 0x56};
  EXPECT_TRUE(std::ranges::equal(bytes, std::as_bytes(std::span{expected})));
}

}  // namespace
}  // namespace verbena::wire
