#include "link/udp/id_filter.hpp"

#include <gmock/gmock.h>

#include <random>

#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace verbena::udp {
namespace {

struct Ipv4Ids : testing::Test {
  // Returns how many of `count` valid packets are dropped. Packet n has the IPv4 ID `id_of(n)`.
  int dropped(int count, auto id_of) {
    int drops = 0;
    for (int n = 0; n < count; ++n)
      drops += flow.admits(static_cast<std::uint16_t>(id_of(n))) ? 0 : 1;
    return drops;
  }

  const wire::Gid peer = wire::Gid::parse("198.18.0.2").value();
  IdFilter filter;
  IdFilter::Flow& flow = filter.flow_from(peer, wire::roce_port);
};

TEST_F(Ipv4Ids, NoChangeOfOneBytePassesOnceAFlowOfOursIsHeld) {
  const wire::Envelope envelope{{peer, peer}, wire::roce_port};
  std::vector<std::byte> packet(wire::max_packet_size / 4 * 4 + wire::icrc_size);
  write_icrc(envelope, packet);

  int explained = 0;
  for (std::size_t at = 0; at < packet.size(); ++at) {
    for (int change = 1; change < 256 && at != 4; ++change) {  // The ICRC leaves byte 4 out.
      packet[at] ^= static_cast<std::byte>(change);
      if (const auto id = implied_ipv4_id(envelope, packet)) {
        ++explained;
        ASSERT_EQ(dropped(100, [](int n) { return n % 10; }), 0);
        EXPECT_FALSE(flow.admits(*id)) << at << ' ' << change;
      }
      packet[at] ^= static_cast<std::byte>(change);
    }
  }
  EXPECT_GT(explained, 0);
}

TEST_F(Ipv4Ids, OurOwnBatchesAllPassWhateverTheirSizes) {
  EXPECT_EQ(dropped(1000, [](int) { return 0; }), 0);
  EXPECT_EQ(dropped(1000, [](int n) { return n % IdFilter::block_size; }), 0);
}

TEST_F(Ipv4Ids, ACounterThatSkipsAndWrapsPassesWithItsDuplicates) {
  std::minstd_rand random{1};  // NOLINT(cert-msc*): each run is to be the same.
  std::uint64_t id = 0;
  const auto next = [&](int n) {
    return id += n % 7 == 0 ? 0 : 1 + (n % 100 == 1 ? random() % 999 : 0);
  };
  EXPECT_EQ(dropped(1'000'000, next), 0);
}

TEST_F(Ipv4Ids, APeerThatChangesItsHabitLosesOnePacket) {
  EXPECT_EQ(dropped(100, [](int) { return 0; }), 0);
  EXPECT_EQ(dropped(1000, [](int n) { return 5000 + n; }), 1);
}

TEST_F(Ipv4Ids, APeerThatKeepsChangingIsHeldLessAndLess) {
  EXPECT_LT(dropped(100'000, [](int n) { return n / 50 * 1000; }), 8);
}

TEST_F(Ipv4Ids, OneFlowsHabitDoesNotBindAnother) {
  dropped(100, [](int) { return 0; });
  for (std::uint16_t port = 0xc000; port < 0xd000; ++port)
    EXPECT_TRUE(filter.flow_from(peer, port).admits(5000));
}

TEST(Corruption, ReachesEveryProtectedBitOnce) {
  std::array<std::byte, 32> packet{};
  for (std::uint32_t choice = 0; choice < 8 * (packet.size() - 1); ++choice)
    wire::corrupt(packet, choice);
  EXPECT_EQ(std::exchange(packet[4], std::byte{0xff}), std::byte{});
  EXPECT_THAT(packet, testing::Each(std::byte{0xff}));
}

}  // namespace
}  // namespace verbena::udp
