// A program may die as soon as it sees a message, so the ACK must be sent before the receive
// completion becomes visible.

#include "unit/transport/ends.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;

struct AckFirst : testing::TestWithParam<wire::Service>, Ends {
  AckFirst() : Ends{GetParam()} {
    for (int id = 1; id <= 2; ++id) server.post_receive({server.sge(0, 8)}, id);
  }
};
INSTANTIATE_TEST_SUITE_P(, AckFirst, testing::Values(wire::Service::rc, wire::Service::xrc));

TEST_P(AckFirst, AReceiveCompletesOnlyOnceTheLinkHasRoomForItsAck) {
  server.link_room = 0;
  server.receive(post(send(client.sge(0, 8))));
  EXPECT_THAT(server.take_completions(), IsEmpty());

  server.link_room = 1;
  server.advance(0s);
  EXPECT_THAT(server.take_packet(), answer(wire::Syndrome::ack(), 100, GetParam()));
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(1)));
}

TEST_P(AckFirst, AndOnlyOnceTheLinkHasSentIt) {
  server.link_is_backlogged = true;
  server.receive(post(write_with_immediate(client.sge(0, 8), server.remote(), 1)));
  server.link_room = 0;
  server.receive(post(send(client.sge(0, 8))));
  EXPECT_THAT(server.take_completions(), IsEmpty());

  server.link_is_backlogged = false;
  server.advance(0s);
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(1)));
}

TEST_P(AckFirst, AnErrorIsShownOnlyOnceItsNakHasBeenSent) {
  server.link_is_backlogged = true;
  server.receive(post(send(client.sge(0, 8))));
  server.receive(post(send(client.sge(0, 9))));
  EXPECT_EQ(server.state(), IBV_QPS_RTS);

  server.link_is_backlogged = false;
  server.advance(0s);
  EXPECT_THAT(server.take_completions(),
              ElementsAre(completed(1), completed(2, IBV_WC_LOC_LEN_ERR)));
}

TEST(HeldReceive, CompletesBeforeTheRestIsFlushed) {
  Node client;
  Node server;
  for (int id = 1; id <= 2; ++id) server.post_receive({}, id);
  server.link_room = 0;
  client.post({IBV_WR_SEND, {}});
  server.receive(client.take_packets());

  server.link_room = 1;
  server.move_to(IBV_QPS_ERR);
  EXPECT_THAT(server.take_packet(), ack(100));
  EXPECT_THAT(server.take_completions(),
              ElementsAre(completed(1), completed(2, IBV_WC_WR_FLUSH_ERR)));
}

TEST(Receipt, IsLeftForEachMessageThatHasLandedAndForNoOther) {
  Node client;
  Node server;
  server.link_room = 0;
  client.post(write(client.sge(0, 2 * mtu), server.remote()));
  client.post(write(client.sge(0, 8), {}));
  server.receive(client.take_packets());
  EXPECT_THAT(server.receipts, ElementsAre(101));
}

struct WritePingPong : testing::Test {
  void ping() {
    client.post(write(client.sge(0, 8), server.remote()));
    exchange(client, server);
  }
  // The server answers with a WRITE. Returns true if that WRITE's completion is being delayed.
  bool pong() {
    server.take_completions();
    server.post(write(server.sge(0, 8), client.remote()));
    exchange(client, server);
    return server.take_completions().empty();
  }

  Node client{{.cq_size = 4096}};
  Node server;
};

TEST_F(WritePingPong, TheAckLeavesAtOnceAndTheCompletionWaitsForThePeersAnswer) {
  ping();
  ASSERT_TRUE(pong());
  client.post(write(client.sge(0, 8), server.remote()));
  server.receive(client.take_packet());
  EXPECT_THAT(server.take_packet(), ack(101));
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(0)));
}

TEST_F(WritePingPong, ItWaitsOnlyBriefly) {
  ping();
  ASSERT_TRUE(pong());
  server.advance(tuning::completion_delay);
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(0)));
}

TEST_F(WritePingPong, AWriteThatHasSucceededIsNotFlushed) {
  ping();
  ASSERT_TRUE(pong());
  server.move_to(IBV_QPS_ERR);
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(0)));
}

TEST_F(WritePingPong, APeerThatDoesNotAnswerAtOnceIsSeldomWaitedFor) {
  int waits_in_vain = 0;
  for (int round = 0; round < 1000; ++round) {
    ping();
    waits_in_vain += pong() ? 1 : 0;
    for (Node* node : {&client, &server}) node->advance(tuning::completion_delay);
  }
  EXPECT_THAT(waits_in_vain, AllOf(testing::Gt(0), testing::Lt(8)));
}

}  // namespace
}  // namespace verbena::test
