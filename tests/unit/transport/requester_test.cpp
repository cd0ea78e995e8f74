#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;

TEST(Requester, CutsAMessageAtTheMtu) {
  Node client;
  client.fill(0, pattern(2 * mtu + 5));
  client.post(send(client.sge(0, 2 * mtu + 5)));

  const auto packets = client.take_packets();
  ASSERT_THAT(packets, ElementsAre(packet(rc_send_first, 100), packet(rc_send_middle, 101),
                                   packet(rc_send_last, 102)));
  EXPECT_EQ(packets[1].payload, client.bytes(mtu, mtu));
  EXPECT_EQ(packets[2].payload, client.bytes(2 * mtu, 5));
  EXPECT_FALSE(packets[1].bth.ack_request);
  EXPECT_TRUE(packets[2].bth.ack_request);
}

TEST(Requester, SendsAnEmptyMessageWithoutAKey) {
  Node client;
  client.post(send({.addr = 0, .length = 0, .lkey = 0}));
  EXPECT_THAT(client.take_packet(),
              AllOf(packet(rc_send_only, 100), Field(&Carried::payload, IsEmpty())));
}

TEST(Requester, GathersAListIntoOneStream) {
  Node client;
  client.fill(0, {1, 2, 3, 4, 5, 6});
  client.post({IBV_WR_SEND, {client.sge(4, 2), client.sge(9, 0), client.sge(0, 3)}});
  EXPECT_THAT(client.take_packet().payload, ElementsAre(5, 6, 1, 2, 3));
}

TEST(Requester, StreamsTheSameBytesThatItWouldCopy) {
  Node client{{.path_mtu = IBV_MTU_2048}};
  Node server{{.path_mtu = IBV_MTU_2048}};
  client.link_wants_streaming = true;
  client.fill(0, pattern(7000));
  client.post(write(client.sge(0, 1501), server.remote()));
  client.post(
      {IBV_WR_RDMA_WRITE, {client.sge(1501, 999), client.sge(2500, 4500)}, server.remote(1501)});
  exchange(client, server);
  EXPECT_EQ(server.bytes(0, 7000), pattern(7000));
}

TEST(Requester, SolicitsOnlyOnTheLastPacketOfAMessageThatUsesAReceive) {
  Node client;
  client.post(send(client.sge(0, mtu + 1)).flags(IBV_SEND_SOLICITED));
  client.post(write(client.sge(0, 1), {}).flags(IBV_SEND_SOLICITED));
  const auto solicits = [](bool wanted) {
    return Field(&Carried::bth, Field(&wire::Bth::solicited, wanted));
  };
  EXPECT_THAT(client.take_packets(), ElementsAre(solicits(false), solicits(true), solicits(false)));
}

TEST(Requester, ResendsInlineDataAsItWasAtThePost) {
  Node client;
  client.fill(0, {7, 7});
  client.post(send(client.sge(0, 2)).flags(IBV_SEND_INLINE));
  client.take_packet();
  client.fill(0, {9, 9});
  client.time_out();
  EXPECT_THAT(client.take_packet().payload, ElementsAre(7, 7));
}

TEST(Requester, LeavesPsnsForTheResponseToARead) {
  Node client;
  client.post(read(client.sge(0, 3 * mtu), {}));
  client.post(send(client.sge(0, 1)));
  EXPECT_THAT(client.take_packets(),
              ElementsAre(packet(rc_read_request, 100), packet(rc_send_only, 103)));
}

TEST(Requester, StopsAtTheWindowAndGoesOnWhenItOpens) {
  Node client{{.window = 8}};
  Node server;
  client.post(write(client.sge(0, 20 * mtu), server.remote()));
  const auto first = client.take_packets();
  ASSERT_THAT(first, SizeIs(8));

  server.receive({first[0], first[1]});
  client.receive(server.take_packet());
  EXPECT_THAT(client.take_packets(),
              ElementsAre(packet(rc_write_middle, 108), packet(rc_write_middle, 109)));
}

TEST(Requester, GoesOnFromWhereAFullLinkStoppedIt) {
  Node client;
  client.link_room = 1;
  client.post(send(client.sge(0, 3 * mtu)));
  EXPECT_THAT(client.take_packet(), packet(rc_send_first, 100));

  client.link_room = 10;
  client.advance(0s);
  EXPECT_THAT(client.take_packets(),
              ElementsAre(packet(rc_send_middle, 101), packet(rc_send_last, 102)));
}

TEST(Requester, KeepsToItsLimitOfReadsAndAtomics) {
  Node client{{.max_rd_atomic = 2}};
  Node server;
  for (int i = 0; i < 3; ++i) client.post(read(client.sge(0, 8), server.remote()));
  const auto requests = client.take_packets();
  ASSERT_THAT(requests, SizeIs(2));

  server.receive(requests[0]);
  client.receive(server.take_packet());
  EXPECT_THAT(client.take_packet(), packet(rc_read_request, 102));
}

TEST(Requester, HoldsAFencedRequestUntilEarlierReadsHaveLanded) {
  Node client;
  Node server;
  server.fill(0, {42});
  client.post(read(client.sge(0, 1), server.remote()));
  client.post(send(client.sge(0, 1)).flags(IBV_SEND_FENCE));

  server.receive(client.take_packet());
  client.receive(server.take_packet());
  EXPECT_THAT(client.take_packet().payload, ElementsAre(42));
}

TEST(Requester, ReportsABadKeyInItsTurnAndSendsNothingAfterIt) {
  Node client;
  Node server;
  ibv_sge bad = client.sge(0, 8);
  ++bad.lkey;
  client.post(write(client.sge(0, 8), server.remote()).id(1));
  client.post(write(bad, server.remote()).id(2));
  client.post(write(client.sge(0, 8), server.remote()).id(3));
  EXPECT_THAT(client.take_completions(), IsEmpty());

  server.receive(client.take_packet());
  client.receive(server.take_packet());
  EXPECT_THAT(client.take_completions(),
              ElementsAre(completed(1), completed(2, IBV_WC_LOC_PROT_ERR),
                          completed(3, IBV_WC_WR_FLUSH_ERR)));
  EXPECT_THAT(client.take_packets(), IsEmpty());
}

TEST(Requester, DoesNotSendAnAtomicWhoseResultHasNoPlace) {
  Node client;
  client.post(fetch_add({.addr = 8, .length = 8, .lkey = 1}, {}, 1));
  EXPECT_THAT(client.take_packets(), IsEmpty());
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_LOC_PROT_ERR)));
}

TEST(Requester, DoesNotResendFromMemoryThatWasDeregistered) {
  Node client;
  client.post(send(client.sge(0, 8)));
  client.take_packet();
  client.deregister();
  client.time_out();
  EXPECT_THAT(client.take_packets(), IsEmpty());
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_LOC_PROT_ERR)));
}

}  // namespace
}  // namespace verbena::test
