#include "unit/link/station.hpp"

namespace verbena::ether {
namespace {

using test::fails_with, testing::ElementsAre, testing::IsEmpty, testing::SizeIs;

TEST(EtherLink, FindsItsNeighbourAndThenSendsInEitherIpVersion) {
  for (const char* peer : {"198.18.0.2", "2001:2::2", "fe80::c6ff:fe12:2"}) {
    Station one{1, identity_of(1)};
    Station other{2, identity_of(2)};
    const auto path = one.path_to(peer);
    let_them_meet(one, *path, other);
    ASSERT_TRUE(send_marked(*path, 7)) << peer;
    EXPECT_THAT(other.hear(one), ElementsAre(7));
  }
}

TEST(EtherLink, SendsToAGivenMacAddressWithoutAsking) {
  Identity identity = identity_of(1);
  identity.peer_mac = wire::Mac{std::byte{2}, std::byte{9}};
  Station one{1, identity};
  ASSERT_TRUE(send_marked(*one.path_to("198.18.0.2"), 7));
  one.link.flush({});
  ASSERT_THAT(one.nic->sent, SizeIs(1));
  EXPECT_EQ(wire::parse_ethernet(one.nic->sent[0]).value().destination, identity.peer_mac);
}

TEST(EtherLink, FollowsANeighbourThatRestartsWithAnotherMacAddress) {
  Station one{1, identity_of(1)};
  Station other{2, identity_of(2)};
  const auto path = one.path_to("198.18.0.2");
  let_them_meet(one, *path, other);
  ASSERT_TRUE(send_marked(*path, 7));
  EXPECT_THAT(other.hear(one), ElementsAre(7));

  Station restarted{3, identity_of(2)};
  let_them_meet(restarted, *restarted.path_to("198.18.0.1"), one);
  ASSERT_TRUE(send_marked(*path, 8));
  one.link.flush({});
  EXPECT_EQ(wire::parse_ethernet(one.nic->sent.at(0)).value().destination, restarted.nic->own.mac);
}

TEST(EtherLink, GivesEachFrameTheHeadersForItsSize) {
  for (const char* peer : {"198.18.0.2", "2001:2::2"}) {
    Station one{1, identity_of(1, 5)};
    Station other{2, identity_of(2, 5)};
    const auto path = one.path_to(peer);
    let_them_meet(one, *path, other);
    const std::vector<std::uint32_t> sizes{16, 16, 80, 16, 80, 144, 16, 80, 80, 144, 20, 16};
    for (const std::uint32_t size : sizes) ASSERT_TRUE(send_marked(*path, 7, {}, size));
    one.link.flush({});
    other.nic->arrived = one.nic->sent;

    std::vector<std::size_t> heard;
    for (const Arrival& arrival : other.link.receive()) heard.push_back(arrival.packet.size());
    EXPECT_THAT(heard, testing::ElementsAreArray(sizes)) << peer;
  }
}

TEST(EtherLink, SleepsWithoutATimerOnlyIfTheNicHasAnInterrupt) {
  Station one{1, identity_of(1)};
  const Time now{1h};
  EXPECT_LT(one.link.before_sleep(now), now + 1s);
  one.nic->has_interrupt = true;
  EXPECT_EQ(one.link.before_sleep(now), never);
}

TEST(EtherLink, DoesNotSleepOverAFrameThatCameBeforeItAskedForAnInterrupt) {
  Station one{1, identity_of(1)};
  Station other{2, identity_of(2)};
  other.nic->has_interrupt = true;
  const auto path = one.path_to("198.18.0.2");
  let_them_meet(one, *path, other);
  ASSERT_TRUE(send_marked(*path, 7));
  one.link.flush({});
  other.nic->arrived = std::exchange(one.nic->sent, {});

  const Time now{1h};
  EXPECT_EQ(other.link.before_sleep(now), now);
  EXPECT_EQ(other.link.before_sleep(now), now);
  EXPECT_THAT(other.link.receive(), SizeIs(1));
  other.link.release();
  EXPECT_EQ(other.link.before_sleep(now), never);
  EXPECT_THAT(other.nic->buffers, IsEmpty());
}

TEST(EtherLink, TagsItsFramesAndHearsOnlyItsOwnVlan) {
  Station one{1, identity_of(1, 5)};
  Station other{2, identity_of(2, 5)};
  const auto path = one.path_to("198.18.0.2", 3 << 5);
  let_them_meet(one, *path, other);

  ASSERT_TRUE(send_marked(*path, 7));
  one.link.flush({});
  const std::deque<RawFrame> frames = one.nic->sent;
  EXPECT_THAT(Bytes{frames.at(0)}.subspan(12, 4),
              ElementsAre(std::byte{0x81}, std::byte{0}, std::byte{0x60}, std::byte{5}));
  for (const int vlan : {0, 5, 6}) {
    one.nic->sent = frames;
    EXPECT_THAT(Station(2, identity_of(2, static_cast<std::uint16_t>(vlan))).hear(one),
                SizeIs(vlan == 5 ? 1 : 0));
  }
}

TEST(EtherLink, AnEmptyPoolOrAFullRingHoldsTheSenderUpAndLosesNothing) {
  for (const auto& [pool_size, ring_size] : {std::pair{3, 1000}, {1000, 2}, {3, 2}}) {
    Station one{1, identity_of(1)};
    Station other{2, identity_of(2)};
    const auto path = one.path_to("198.18.0.2");
    let_them_meet(one, *path, other);
    one.nic->pool_size = pool_size;
    one.nic->ring_size = ring_size;

    constexpr int count = 250;
    std::vector<int> sent;
    std::vector<int> heard;
    int refusals = 0;
    for (int round = 0; round < count; ++round) {
      while (sent.size() < count && send_marked(*path, static_cast<int>(sent.size())))
        sent.push_back(static_cast<int>(sent.size()));
      refusals += sent.size() < count ? 1 : 0;
      std::ranges::copy(other.hear(one), std::back_inserter(heard));
    }
    EXPECT_GT(refusals, 0);
    EXPECT_THAT(sent, SizeIs(count));
    EXPECT_EQ(heard, sent);
    EXPECT_THAT(one.nic->buffers, IsEmpty());
  }
}

TEST(EtherLink, ChecksAFrameThatIsOneBitOffItsPredecessor) {
  Station one{1, identity_of(1, 5)};
  Station other{2, identity_of(2, 5)};
  const auto path = one.path_to("198.18.0.2");
  let_them_meet(one, *path, other);
  ASSERT_TRUE(send_marked(*path, 7));
  one.link.flush({});
  const RawFrame sound = one.nic->sent.at(0);

  for (std::size_t at = 0; at < sound.size(); ++at) {
    RawFrame changed = sound;
    changed[at] ^= std::byte{2};
    one.nic->sent = {changed};
    const std::size_t heard_alone = Station(2, identity_of(2, 5)).hear(one).size();
    one.nic->sent = {sound, changed, sound};
    EXPECT_THAT(other.hear(one), SizeIs(2 + heard_alone)) << at;
  }
}

TEST(EtherLink, HandsOverALongBurstInPartsAndLosesNone) {
  Station one{1, identity_of(1)};
  Station other{2, identity_of(2)};
  const auto path = one.path_to("198.18.0.2");
  let_them_meet(one, *path, other);
  std::array<wire::Buffer, 2 * wire::max_send_burst> buffers{};
  for (int mark = 0; wire::Buffer & buffer : buffers) {
    buffer.size = mark % 5 == 0 ? 1052 : 1036;
    ASSERT_EQ(path->lend({&buffer, 1}), 1);
    std::fill_n(buffer.data, buffer.size, std::byte(mark++));
  }
  one.link.flush({});
  other.nic->arrived = one.nic->sent;

  std::size_t heard = 0;
  int parts = 0;
  do {
    for (const Arrival& arrival : other.link.receive())
      EXPECT_THAT(arrival.packet, testing::Each(std::byte(heard++)));
    other.link.release();
    ++parts;
  } while (other.link.has_more());
  EXPECT_EQ(heard, buffers.size());
  EXPECT_GT(parts, 1);
  EXPECT_THAT(other.nic->buffers, IsEmpty());
}

TEST(EtherLink, LeavesTheChecksumToANicThatOffersIt) {
  auto nic = std::make_unique<FakeNic>(1);
  nic->own.checksum = wire::Checksum::offloaded;
  const FakeNic& seen = *nic;
  EtherLink link{identity_of(1), std::make_shared<SharedNic>(std::move(nic)), 0};
  ASSERT_TRUE(send_marked(*link.open_path({address("198.18.0.1"), address("239.1.1.1")}, {}), 1));
  link.flush({});
  const Bytes packet = Bytes{seen.sent.at(0)}.subspan(wire::ethernet_size);
  EXPECT_FALSE(wire::parse_datagram(packet));
  EXPECT_TRUE(wire::parse_datagram(packet, wire::Checksum::offloaded));
}

TEST(EtherLink, RefusesAFarPeerUnlessItHasAGatewayOfThatIpVersion) {
  Identity identity = identity_of(1);
  identity.gateways = {address("fe80::99")};
  const Station one{1, identity};
  EXPECT_THAT([&] { one.link.check_route({.destination = address("198.19.0.1")}); },
              fails_with(ENETUNREACH, "--gateway"));
  EXPECT_EQ(identity.next_hop(address("2001:2:1::1")), address("fe80::99"));
  EXPECT_EQ(identity.source_for(address("2001:2:1::1")), address("2001:2::1"));
}

}  // namespace
}  // namespace verbena::ether
