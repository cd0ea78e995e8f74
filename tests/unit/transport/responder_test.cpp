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

// perftest 25 posts such receives to an SRQ.
TEST(Responder, ChecksOnlyThePartOfAReceiveThatTheMessageReaches) {
  Node client;
  Node server;
  client.fill(0, pattern(20));
  server.post_receive({server.sge(0, 10), server.sge(65526, 64), {8, 8, 0xbad}}, 7);
  client.post(send(client.sge(0, 20)));
  exchange(client, server);

  EXPECT_THAT(server.take_completions(), ElementsAre(completed(7)));
  EXPECT_EQ(server.bytes(65526, 10), client.bytes(10, 10));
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

  client.time_out();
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

}  // namespace
}  // namespace verbena::test
