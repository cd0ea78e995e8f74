// Checks our wire formats against captures of kernel rxe's traffic.

#include <gtest/gtest.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/crc32.hpp"
#include "wire/icrc.hpp"
#include "wire/mad.hpp"
#include "wire/packet.hpp"

namespace verbena::wire {
namespace {

using Frame = std::vector<std::byte>;

std::vector<Frame> read_capture(const std::string& name) {
  std::array<char, PCAP_ERRBUF_SIZE> error{};
  const std::unique_ptr<pcap_t, decltype(&pcap_close)> file{
      pcap_open_offline((VERBENA_CAPTURES "/" + name + ".pcap").c_str(), error.data()), pcap_close};
  if (!file) throw std::runtime_error{error.data()};
  std::vector<Frame> frames;
  pcap_pkthdr header{};
  while (const auto* data = reinterpret_cast<const std::byte*>(pcap_next(file.get(), &header)))
    frames.emplace_back(data, data + header.caplen);
  return frames;
}

Datagram datagram_of(const Frame& frame) {
  return parse_datagram(Bytes{frame}.subspan(ethernet_size)).value();
}

Packet packet_of(const Frame& frame) {
  const Bytes payload = datagram_of(frame).payload;
  Packet packet;
  if (!parse(payload.first(payload.size() - icrc_size), packet))
    throw std::runtime_error{"malformed"};
  return packet;
}

// Builds a frame again, from its parsed values alone.
Frame rebuild(const Ethernet& ethernet, const Envelope& envelope, const Packet& packet) {
  const auto size = static_cast<std::uint32_t>(packet.payload.size());
  const std::size_t udp_payload = packet_size(packet.bth.opcode, size) + icrc_size;
  Frame frame(ethernet_size + envelope.size() + udp_payload, std::byte{0xaa});
  const MutableBytes payload = MutableBytes{frame}.last(udp_payload);
  build_ethernet(ethernet, frame.data());
  build_envelope(envelope, udp_payload, &frame[ethernet_size]);
  std::ranges::copy(packet.payload, build(packet, size, payload.data()).begin());
  write_icrc(envelope, payload);
  return frame;
}

struct CaptureFile {
  const char* name;
  int packets;  // As tshark counts them.
};
using Capture = testing::TestWithParam<CaptureFile>;

TEST_P(Capture, EveryPacketParsesChecksAndRebuilds) {
  int rebuilt = 0;
  for (const Frame& frame : read_capture(GetParam().name)) {
    const auto [envelope, payload] = datagram_of(frame);
    EXPECT_TRUE(icrc_matches(envelope, payload));
    EXPECT_EQ(rebuild(parse_ethernet(frame).value(), envelope, packet_of(frame)), frame);
    ++rebuilt;
  }
  EXPECT_EQ(rebuilt, GetParam().packets);
}

TEST_P(Capture, ASocketCanCheckTheIcrcWithoutSeeingTheIpv4Id) {
  for (const Frame& frame : read_capture(GetParam().name)) {
    auto [envelope, payload] = datagram_of(frame);
    const std::uint16_t id = std::exchange(envelope.ipv4_id, 0);
    EXPECT_EQ(implied_ipv4_id(envelope, payload), id);
    envelope.source_port ^= 1;
    EXPECT_FALSE(implied_ipv4_id(envelope, payload));
  }
}

INSTANTIATE_TEST_SUITE_P(KernelRxe, Capture,
                         testing::ValuesIn<std::vector<CaptureFile>>({{"rc-access-nak", 2},
                                                                      {"rc-atomic", 6},
                                                                      {"rc-flush", 8},
                                                                      {"rc-ipv6", 10},
                                                                      {"rc-psn-wrap", 5},
                                                                      {"rc-read", 8},
                                                                      {"rc-rnr-nak", 6},
                                                                      {"rc-send", 16},
                                                                      {"rc-write", 14},
                                                                      {"uc", 8},
                                                                      {"ud", 2},
                                                                      {"ud-ipv6", 2},
                                                                      {"cm-reject", 2},
                                                                      {"cm-sidr-udaddy", 6},
                                                                      {"cm-rping", 29}}),
                         [](const auto& row) {
                           std::string name = row.param.name;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

// Parsing and rebuilding would not reveal two fields that both the parser and the builder swap.
TEST(CaptureFields, AreWhatTheProgramPosted) {
  const auto atomics = read_capture("rc-atomic");
  EXPECT_EQ(packet_of(atomics[0]).bth.opcode, Opcode::rc_fetch_add);
  EXPECT_EQ(packet_of(atomics[0]).bth.psn, Psn{0x100});
  EXPECT_EQ(packet_of(atomics[0]).atomic.swap_or_add, 1);
  EXPECT_EQ(packet_of(atomics[1]).original, 0x0102030405060708);
  EXPECT_EQ(packet_of(atomics[2]).atomic.compare, 0x0102030405060709);
  EXPECT_EQ(packet_of(atomics[2]).atomic.swap_or_add, 0x1122334455667788);

  const auto writes = read_capture("rc-write");
  EXPECT_EQ(packet_of(writes[2]).reth.length, 13);
  EXPECT_EQ(packet_of(writes[2]).payload.size(), 13);
  EXPECT_EQ(packet_of(writes[4]).immediate, Immediate{htonl(0x01020304)});
  EXPECT_EQ(datagram_of(writes[0]).envelope.route.source.to_string(), "198.18.0.1");

  EXPECT_EQ(packet_of(read_capture("rc-rnr-nak")[1]).aeth.syndrome, Syndrome::rnr_nak(26));
  EXPECT_EQ(packet_of(read_capture("rc-access-nak")[1]).aeth.syndrome,
            Syndrome::nak(NakCode::remote_access_error));
}

Frame first_with(const std::vector<Frame>& frames, Opcode opcode, Feth::Level level = {}) {
  for (const Frame& frame : frames)
    if (packet_of(frame).bth.opcode == opcode && packet_of(frame).feth.level == level) return frame;
  throw std::runtime_error{"no such packet"};
}

TEST(CaptureFields, OfFlushAndAtomicWriteAreWhatTheProgramPosted) {
  const auto frames = read_capture("rc-flush");
  EXPECT_EQ(packet_of(first_with(frames, Opcode::rc_atomic_write)).reth.length, 8);
  EXPECT_EQ(packet_of(first_with(frames, Opcode::rc_flush)).reth.length, 8);
  const Packet whole = packet_of(first_with(frames, Opcode::rc_flush, Feth::Level::region));
  EXPECT_EQ(whole.feth.placement, Feth::global);
  EXPECT_EQ(whole.reth.length, 12345);
}

TEST(CaptureIcrc, OfAFlushMayAlsoBeThatOfTheSpecification) {
  const Frame frame = first_with(read_capture("rc-flush"), Opcode::rc_flush);
  const auto [envelope, payload] = datagram_of(frame);
  Frame masked{payload.begin(), payload.end() - icrc_size};
  masked[4] = std::byte{0xff};
  const auto seed = static_cast<std::uint32_t>(icrc_seed(envelope, payload.size()));
  const std::uint32_t icrc = ~crc32::update(seed, masked);
  Frame changed{payload.begin(), payload.end()};
  std::memcpy(&changed[masked.size()], &icrc, sizeof icrc);
  ASSERT_FALSE(std::ranges::equal(changed, payload));
  EXPECT_TRUE(icrc_matches(envelope, changed));
  EXPECT_EQ(implied_ipv4_id({envelope.route, envelope.source_port}, changed), envelope.ipv4_id);
}

TEST(CaptureFields, OfUcAndUdAreWhatTheProgramPosted) {
  EXPECT_EQ(packet_of(read_capture("uc")[0]).bth.opcode, opcode_for(Service::uc, Operation::send));
  for (const char* name : {"ud", "ud-ipv6"}) {
    const Frame frame = read_capture(name)[1];
    const Packet datagram = packet_of(frame);
    EXPECT_EQ(datagram.deth.qkey, Qkey{0x11111111});
    EXPECT_EQ(datagram.immediate, Immediate{htonl(0x01020304)});
    EXPECT_EQ(datagram.payload.size(), 1024);
    const Route route = datagram_of(frame).envelope.route;
    EXPECT_EQ(parse_grh(grh_of(route, 0)), route);
  }
}

TEST(CaptureMads, ParseAndRebuild) {
  std::set<std::size_t> kinds;
  for (const char* name : {"cm-rping", "cm-reject", "cm-sidr-udaddy"}) {
    for (const Frame& frame : read_capture(name)) {
      const Packet packet = packet_of(frame);
      if (packet.bth.destination != gsi_qpn) continue;
      const Mad mad = parse_mad(packet).value();
      EXPECT_TRUE(std::ranges::equal(Bytes{build_mad(mad, {})}.last(mad_size), packet.payload))
          << name << ", kind " << mad.body.index();
      kinds.insert(mad.body.index());
    }
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Mad::Body> - 1);  // No capture has an MRA.
}

TEST(CaptureMads, HoldWhatTheProgramsAskedFor) {
  const auto rping = read_capture("cm-rping");
  const Mad request = parse_mad(packet_of(rping[0])).value();
  const Mad reply = parse_mad(packet_of(rping[1])).value();
  const auto& req = std::get<Req>(request.body);
  EXPECT_EQ(req.service, service_id(PortSpace::tcp, 7174));
  EXPECT_EQ(req.ip->destination.to_string(), "198.18.0.2");
  EXPECT_EQ(req.path.source.to_string(), "198.18.0.1");
  EXPECT_EQ(req.mtu, 1024);
  EXPECT_EQ(req.ack_timeout, TimeCode{19});
  EXPECT_EQ(req.max_retries, 15);
  EXPECT_EQ(reply.recipient, request.sender);
  // Each side names the QP and the first PSN that the other is to send to.
  EXPECT_EQ(packet_of(rping[3]).bth.destination, std::get<Rep>(reply.body).qp.qpn);
  EXPECT_EQ(packet_of(rping[3]).bth.psn, std::get<Rep>(reply.body).qp.starting_psn);
  EXPECT_EQ(packet_of(rping[5]).bth.psn, req.qp.starting_psn);

  EXPECT_EQ(std::get<Rej>(parse_mad(packet_of(read_capture("cm-reject")[1]))->body).reason,
            RejectReason::invalid_service_id);
  EXPECT_EQ(std::get<SidrRep>(parse_mad(packet_of(read_capture("cm-sidr-udaddy")[1]))->body).qkey,
            Qkey{0x01234567});
}

TEST(CaptureGrh, IsTheIpv6HeaderAsItCame) {
  const Frame frame = read_capture("ud-ipv6")[0];
  const auto [envelope, payload] = datagram_of(frame);
  EXPECT_TRUE(std::ranges::equal(grh_of(envelope.route, payload.size() - icrc_size),
                                 Bytes{frame}.subspan(ethernet_size, ipv6_size)));
}

TEST(CaptureIcrc, CatchesEveryFlippedBitExceptInTheVariantByte) {
  const Frame frame = read_capture("rc-write")[2];
  const auto [envelope, payload] = datagram_of(frame);
  for (std::size_t bit = 0; bit < payload.size() * 8; ++bit) {
    Frame changed{payload.begin(), payload.end()};
    changed[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_EQ(icrc_matches(envelope, changed), bit / 8 == 4) << bit;
    EXPECT_EQ(implied_ipv4_id(envelope, changed).has_value(), bit / 8 == 4) << bit;
  }
}

TEST(CaptureFrames, AreRefusedWhenCutShortAnywhere) {
  for (const char* name : {"rc-write", "rc-ipv6"}) {
    const Frame frame = read_capture(name)[0];
    for (std::size_t size = ethernet_size; size < frame.size(); ++size)
      EXPECT_FALSE(parse_datagram(Frame{&frame[ethernet_size], &frame[size]})) << size;
  }
}

}  // namespace
}  // namespace verbena::wire
