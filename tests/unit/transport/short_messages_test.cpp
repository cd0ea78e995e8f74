#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;

// The client's requests queue up, since the link has no room until `open` is called.
struct ShortMessages : testing::Test {
  ShortMessages() {
    client.fill(0, pattern(4 * mtu));
    client.link_room = 0;
  }

  std::vector<Carried> open(std::size_t room = 1000) {
    client.link_room = room;
    client.advance(0s);
    return client.take_packets();
  }
  Request byte_at(std::size_t offset) const {
    return write(client.sge(offset, 1), server.remote(offset)).id(offset);
  }

  Node client{{.window = 8}};
  Node server;
};

TEST_F(ShortMessages, OfEachKindShareOneBurst) {
  client.post(send(client.sge(1, 3)).flags(IBV_SEND_SOLICITED));
  client.post(write(client.sge(0, mtu), server.remote(mtu)));
  client.post(write_with_immediate(client.sge(5, 2), server.remote(9), 77).flags(IBV_SEND_INLINE));
  client.post(send({}).id(4));
  const auto packets = open();
  EXPECT_EQ(client.bursts, 1);
  ASSERT_THAT(packets,
              ElementsAre(packet(rc_send_only, 100), packet(rc_write_only, 101),
                          packet(rc_write_only_with_immediate, 102), packet(rc_send_only, 103)));
  EXPECT_TRUE(packets[0].bth.solicited);
  EXPECT_EQ(packets[2].immediate, wire::Immediate{77});

  for (int count = 0; count < 3; ++count) server.post_receive({server.sge(0, 3)});
  server.receive(packets);
  EXPECT_THAT(server.bytes(0, 11), ElementsAre(1, 2, 3, 0, 0, 0, 0, 0, 0, 5, 6));
  EXPECT_EQ(server.bytes(mtu, mtu), client.bytes(0, mtu));
  client.receive(server.take_packet());
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0), completed(4)));
}

TEST_F(ShortMessages, StopWhereTheLinkOrTheWindowIsFull) {
  for (std::size_t offset = 0; offset < 10; ++offset) client.post(byte_at(offset));
  const auto first = open(3);
  EXPECT_THAT(first, SizeIs(3));
  const auto second = open();
  ASSERT_THAT(second, SizeIs(5));
  EXPECT_THAT(second.front(), packet(rc_write_only, 103));

  server.receive(first);
  server.receive(second);
  exchange(client, server);
  EXPECT_EQ(server.bytes(0, 10), pattern(10));
  EXPECT_THAT(client.take_completions(), SizeIs(10));
}

TEST_F(ShortMessages, DoNotTakeAFencedRequestAlong) {
  client.post(read(client.sge(100, 1), server.remote()));
  client.post(byte_at(1));
  client.post(byte_at(2).flags(IBV_SEND_FENCE));
  EXPECT_THAT(open(), ElementsAre(packet(rc_read_request, 100), packet(rc_write_only, 101)));
}

TEST_F(ShortMessages, BeforeABadKeyCompleteAndThoseBehindItAreNotSent) {
  client.post(byte_at(1));
  client.post(send({client.sge(0, 1).addr, 1, client.sge(0, 1).lkey ^ 1}).id(2));
  client.post(byte_at(3));
  const auto packets = open();
  ASSERT_THAT(packets, SizeIs(1));
  server.receive(packets);
  exchange(client, server);
  EXPECT_THAT(client.take_completions(),
              ElementsAre(completed(1), completed(2, IBV_WC_LOC_PROT_ERR),
                          completed(3, IBV_WC_WR_FLUSH_ERR)));
}

TEST_F(ShortMessages, DoNotStartWhileTheQueueDrains) {
  client.post(byte_at(1));
  client.post(byte_at(2));
  client.move_to(IBV_QPS_SQD);
  EXPECT_THAT(open(), ElementsAre(packet(rc_write_only, 100)));
}

TEST_F(ShortMessages, AreSentAgainWithTheirOwnPsns) {
  for (std::size_t offset = 1; offset <= 3; ++offset) client.post(byte_at(offset));
  server.receive(open().front());
  client.receive(server.take_packet());
  client.time_out();
  const auto again = client.take_packets();
  ASSERT_THAT(again, ElementsAre(packet(rc_write_only, 101), packet(rc_write_only, 102)));
  EXPECT_THAT(again[1].payload, ElementsAre(3));
}

}  // namespace
}  // namespace verbena::test
