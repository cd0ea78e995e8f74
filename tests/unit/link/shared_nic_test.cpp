#include <numeric>

#include "unit/link/station.hpp"

namespace verbena::ether {
namespace {

using testing::ElementsAre, testing::IsEmpty, testing::SizeIs;

// The second lane of `ours` has one block of QP numbers. The parameter is the number of queues.
struct TwoLanes : testing::TestWithParam<unsigned> {
  static constexpr wire::Qpn first_qp{0x100};
  static constexpr wire::Qpn second_qp{0x2ff};

  TwoLanes() {
    second.on_new_block(2);
    let_them_meet(peer, *path, ours);
  }

  void send(int mark, wire::Qpn to) {
    ASSERT_TRUE(send_marked(*path, mark, to));
    arrive();
  }
  void arrive() {
    peer.link.flush({});
    std::ranges::move(std::exchange(peer.nic->sent, {}), std::back_inserter(ours.nic->arrived));
  }

  Station ours{1, identity_of(1, 5), GetParam()};
  EtherLink second{identity_of(1, 5), ours.shared, 1};
  Station peer{2, identity_of(2, 5)};
  const std::unique_ptr<LinkPath> path = peer.path_to("2001:2::1");
};
INSTANTIATE_TEST_SUITE_P(Queues, TwoLanes, testing::Values(1U, 4U));

TEST_P(TwoLanes, EachGetsItsOwnFramesWhicheverHasReadThem) {
  send(1, second_qp);
  send(2, first_qp);
  EXPECT_THAT(receive_marks(ours.link), ElementsAre(2));
  EXPECT_THAT(receive_marks(second), ElementsAre(1));

  // The second lane now reads that queue itself, and needs nobody to poll the first.
  send(3, first_qp);
  send(4, second_qp);
  EXPECT_THAT(receive_marks(second), ElementsAre(4));
  EXPECT_THAT(receive_marks(ours.link), ElementsAre(3));
  EXPECT_THAT(ours.nic->buffers, IsEmpty());
}

TEST_P(TwoLanes, ALaneThatFallsBehindLosesNothingAndKeepsTheOrder) {
  std::vector<int> sent(250);
  std::iota(sent.begin(), sent.end(), 0);
  for (const int mark : sent) send(mark, second_qp);
  for (int round = 0; round < 20; ++round) EXPECT_THAT(receive_marks(ours.link), IsEmpty());
  EXPECT_THAT(ours.nic->arrived, testing::Not(IsEmpty()));

  std::vector<int> heard;
  for (int round = 0; round < 20; ++round)
    std::ranges::copy(receive_marks(second), std::back_inserter(heard));
  EXPECT_EQ(heard, sent);
}

TEST_P(TwoLanes, NeitherSleepsOverAFrameThatWasHandedOver) {
  const Time now{1h};
  for (const bool has_interrupt : {false, true}) {
    ours.nic->has_interrupt = has_interrupt;
    send(1, second_qp);
    EXPECT_THAT(receive_marks(ours.link), IsEmpty());
    EXPECT_GT(ours.link.before_sleep(now), now);
    EXPECT_EQ(second.before_sleep(now), now);
    EXPECT_THAT(receive_marks(second), ElementsAre(1));
    EXPECT_EQ(second.before_sleep(now) == never, has_interrupt);
  }
}

TEST_P(TwoLanes, TheSecondFindsItsNeighbourAndSendsOnItsOwnQueueIfThereIsOne) {
  const auto back = second.open_path({address("198.18.0.1"), address("198.18.0.2")}, {});
  EXPECT_FALSE(send_marked(*back, 0));
  second.flush({});
  peer.hear(ours);
  ours.hear(peer);
  receive_marks(second);
  ASSERT_TRUE(send_marked(*back, 7));
  second.flush({});
  EXPECT_EQ(ours.nic->last_queue, GetParam() == 1 ? 0U : 1U);
  EXPECT_THAT(peer.hear(ours), ElementsAre(7));
}

TEST_P(TwoLanes, BothGetAGroupsPacketsButOnlyOneAnswersArp) {
  const Registration one = ours.link.join(address("239.1.1.1"));
  const Registration other = second.join(address("239.1.1.1"));
  EXPECT_FALSE(send_marked(*peer.path_to("198.18.0.1"), 0));
  ASSERT_TRUE(send_marked(*peer.link.open_path({address("198.18.0.2"), address("239.1.1.1")}, {}),
                          7, wire::multicast_qpn));
  arrive();
  for (EtherLink* link : {&ours.link, &second}) {
    EXPECT_THAT(receive_marks(*link), ElementsAre(7));
    link->flush({});
  }
  EXPECT_THAT(ours.nic->sent, SizeIs(1));
  EXPECT_THAT(ours.nic->buffers, IsEmpty());
}

}  // namespace
}  // namespace verbena::ether
