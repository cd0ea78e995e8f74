#include "transport/ack_timing.hpp"
#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;
using enum wire::NakCode;

TEST(Responder, ScattersASendAndReportsIt) {
  Node client;
  Node server;
  client.fill(0, pattern(300));
  server.post_receive({server.sge(1000, 100), server.sge(0, 400)}, 7);
  client.post(Request{IBV_WR_SEND_WITH_IMM, {client.sge(0, 300)}}.with(
      [](ibv_send_wr& wr) { wr.imm_data = 0x01020304; }));
  exchange(client, server);

  EXPECT_EQ(server.bytes(1000, 100), client.bytes(0, 100));
  EXPECT_EQ(server.bytes(0, 201), client.bytes(100, 201));
  EXPECT_THAT(server.take_completions(),
              ElementsAre(AllOf(completed(7), Field(&ibv_wc::byte_len, 300),
                                Field(&ibv_wc::wc_flags, IBV_WC_WITH_IMM),
                                Field(&ibv_wc::imm_data, 0x01020304))));
}

TEST(Responder, AnswersABurstWithOneAck) {
  Node client;
  Node server;
  for (int i = 0; i < 5; ++i) client.post(write(client.sge(0, 8), server.remote()));
  server.receive(client.take_packets());
  const Carried reply = server.take_packet();
  EXPECT_THAT(reply, ack(104));
  EXPECT_EQ(reply.aeth.msn, 5);
}

TEST(Responder, NaksAGapOnceAndExecutesNothingBeyondIt) {
  Node client;
  Node server;
  client.fill(0, {1, 2, 3});
  for (int i = 0; i < 3; ++i) client.post(write(client.sge(i, 1), server.remote(i)));
  const auto packets = client.take_packets();

  server.receive(packets[1]);
  server.receive(packets[2]);
  EXPECT_THAT(server.take_packet(), nak(psn_sequence_error, 100));
  EXPECT_THAT(server.bytes(0, 3), Each(0));

  server.receive(packets);
  EXPECT_THAT(server.take_packet(), ack(102));
}

TEST(Responder, AcknowledgesADuplicateSendWithoutUsingAReceive) {
  Node client;
  Node server;
  server.post_receive({server.sge(0, 8)}, 1);
  server.post_receive({server.sge(0, 8)}, 2);
  client.post(send(client.sge(0, 8)));
  const Carried request = client.take_packet();
  server.receive(request);
  server.receive(request);
  EXPECT_THAT(server.take_packets(), ElementsAre(ack(100), ack(100)));
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(1)));
}

TEST(Responder, RepeatsTheResultOfAnAtomicButNotTheAtomic) {
  Node client;
  Node server;
  server.fill(0, {30});
  client.post(fetch_add(client.sge(0, 8), server.remote(), 5));
  server.receive(client.take_packet());
  server.take_packet();  // The network loses this acknowledgement.

  client.advance(ack_timeout);
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
  EXPECT_EQ(client.word(0), 30);
  EXPECT_EQ(server.word(0), 35);
}

TEST(Responder, AnswersAReadWithMemoryAsItWasBeforeTheNextWrite) {
  Node client;
  Node server;
  server.fill(0, {1});
  client.fill(8, {2});
  client.post(read(client.sge(0, 1), server.remote()));
  client.post(write(client.sge(8, 1), server.remote()));
  exchange(client, server);
  EXPECT_THAT(client.bytes(0, 1), ElementsAre(1));
  EXPECT_THAT(server.bytes(0, 1), ElementsAre(2));
}

TEST(Responder, TakesAWriteWithImmediateOnceAReceiveIsPosted) {
  Node client;
  Node server;
  client.fill(0, pattern(mtu + 9));
  client.post(write_with_immediate(client.sge(0, mtu + 9), server.remote(), 5));
  server.receive(client.take_packets());
  const Carried refusal = server.take_packet();
  EXPECT_THAT(refusal, answer(wire::Syndrome::rnr_nak(12), 101));

  client.receive(refusal);
  server.post_receive({});
  client.advance(1ms);
  exchange(client, server);
  EXPECT_EQ(server.bytes(0, mtu + 9), pattern(mtu + 9));
  EXPECT_THAT(server.take_completions(),
              ElementsAre(AllOf(Field(&ibv_wc::opcode, IBV_WC_RECV_RDMA_WITH_IMM),
                                Field(&ibv_wc::byte_len, mtu + 9))));
}

TEST(Responder, StopsAWriteWhoseMrGoesHalfWay) {
  Node client;
  Node server;
  client.fill(0, Image(2 * mtu, 1));
  client.post(write(client.sge(0, 2 * mtu), server.remote()));
  const auto packets = client.take_packets();
  server.receive(packets[0]);
  server.deregister();
  server.receive(packets[1]);
  EXPECT_THAT(server.take_packet(), nak(remote_access_error, 101));
  EXPECT_THAT(server.bytes(mtu, mtu), Each(0));
}

TEST(Responder, StopsAReadWhoseMrGoesHalfWay) {
  Node client;
  Node server;
  server.link_room = 1;
  client.post(read(client.sge(0, 3 * mtu), server.remote()));
  exchange(client, server);
  server.deregister();
  server.link_room = 10;
  server.advance(0s);
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_REM_ACCESS_ERR)));
}

TEST(Responder, LetsTheAckOfAWriteTravelBehindTheProgramsReply) {
  Node client;
  Node server;
  const auto ping = [&] {
    client.post(write(client.sge(0, 8), server.remote()));
    server.receive(client.take_packets());
  };
  ping();
  server.post(write(server.sge(0, 8), client.remote()));  // The program shows that it replies.
  exchange(client, server);

  ping();
  EXPECT_THAT(server.take_packets(), IsEmpty());
  server.post(write(server.sge(0, 8), client.remote()));
  const auto reply = server.take_packets();
  EXPECT_THAT(reply, ElementsAre(packet(rc_write_only, 101), ack(101)));
  client.receive(reply);

  ping();  // This time no reply comes.
  server.advance(AckTiming::longest_wait);
  EXPECT_THAT(server.take_packet(), ack(102));
  ping();
  EXPECT_THAT(server.take_packet(), ack(103));
}

struct SendPingPong : testing::Test {
  // True if the server holds its ACK back.
  bool ping() {
    server.post_receive({server.sge(0, 8)});
    client.post(send(client.sge(0, 8)));
    server.receive(client.take_packets());
    const auto answers = server.take_packets();
    client.receive(answers);
    return answers.empty();
  }

  void pong() {
    server.post(write(server.sge(0, 8), client.remote()));
    exchange(client, server);
    client.take_completions();
    server.take_completions();
  }

  Node client;
  Node server;
};

TEST_F(SendPingPong, AnAckWaitsOnlyForAProgramThatKeepsReplyingAndOnlyBriefly) {
  for (std::uint32_t round = 0; round <= AckTiming::more_answers_for_send; ++round) {
    ASSERT_FALSE(ping());
    pong();
  }
  ASSERT_TRUE(ping());
  server.advance(AckTiming::wait_for_send);
  EXPECT_THAT(server.take_packets(), SizeIs(1));
}

TEST_F(SendPingPong, NoAckWaitsOnAQuickPath) {
  server.link_is_quick = true;
  for (int round = 0; round < 100; ++round) {
    ASSERT_FALSE(ping());
    pong();
  }
}

// A node has one CQ, so its program could tell.
TEST_F(SendPingPong, AnAckThatHasWaitedStillGoesBeforeTheReply) {
  for (const bool joins : {false, true}) {
    server.link_joins_packets = joins;
    for (int round = 0; !ping(); ++round) {
      ASSERT_LT(round, 100);
      pong();
    }
    server.post(write(server.sge(0, 8), client.remote()));
    const auto answers = server.take_packets();
    ASSERT_THAT(answers, SizeIs(2));
    EXPECT_EQ(answers[0].bth.opcode, rc_acknowledge);
    client.receive(answers);
    exchange(client, server);
  }
}

TEST_F(SendPingPong, AProgramThatRepliesToEverySecondMessageIsSeldomWaitedFor) {
  int waits_in_vain = 0;
  for (int round = 0; round < 1000; ++round) {
    waits_in_vain += ping() ? 1 : 0;
    server.advance(AckTiming::wait_for_send);
    exchange(client, server);
    ping();
    pong();
  }
  EXPECT_THAT(waits_in_vain, AllOf(testing::Gt(0), testing::Lt(8)));
}

}  // namespace
}  // namespace verbena::test
