#include "transport/unreliable/lossy_path.hpp"
#include "transport/unreliable/unreliable_responder.hpp"
#include "unit/transport/ends.hpp"

namespace verbena::test {
namespace {

struct Uc : testing::Test, Ends {
  Uc() : Ends{wire::Service::uc} { client.fill(0, pattern(4 * mtu)); }
};

TEST_F(Uc, CompletesWithoutAnAnswerAndSetsNoTimer) {
  server.receive(post(write(client.sge(0, 3 * mtu), server.remote())));
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
  EXPECT_EQ(client.next_deadline(), never);
  EXPECT_THAT(server.take_packets(), IsEmpty());
  EXPECT_EQ(server.bytes(0, 3 * mtu), pattern(3 * mtu));
}

TEST_F(Uc, ALostPacketDropsItsMessageAndTheReceiveServesTheNext) {
  for (int lost = 0; lost < 3; ++lost) {
    server.post_receive({server.sge(0, 4 * mtu)}, lost);
    auto packets = post(send(client.sge(0, 3 * mtu)));
    packets.erase(packets.begin() + lost);
    server.receive(packets);
    EXPECT_THAT(server.take_completions(), IsEmpty());

    server.receive(post(send(client.sge(1, mtu + 1))));
    EXPECT_THAT(server.take_completions(),
                ElementsAre(AllOf(completed(lost), Field(&ibv_wc::byte_len, mtu + 1))));
    EXPECT_EQ(server.bytes(0, mtu + 1), client.bytes(1, mtu + 1));
  }
}

TEST_F(Uc, TheEndOfOneMessageAndTheStartOfTheNextAreNotJoined) {
  server.post_receive({server.sge(0, 4 * mtu)});
  const auto first = post(send(client.sge(0, 2 * mtu)));
  const auto second = post(send(client.sge(0, 2 * mtu)));
  server.receive({first[0], second[1]});
  EXPECT_THAT(server.take_completions(), IsEmpty());
}

TEST_F(Uc, AFullLinkHoldsASendUpForAWhileAndThenLosesIt) {
  client.link_room = 0;
  post(send(client.sge(0, 8)));
  client.advance(LossyPath::drop_after - 1ns);
  EXPECT_THAT(client.take_completions(), IsEmpty());
  client.advance(1ns);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
  EXPECT_EQ(client.counters().abandoned_pkts, 1);
}

TEST_F(Uc, InSqeSendsAreFlushedAndReceivesGoOnUntilItIsBackInRts) {
  post(send(client.sge(65535, 2)).id(1));
  post(send(client.sge(0, 8)).id(2));
  client.post_receive({client.sge(0, 8)}, 3);
  server.post(send(server.sge(0, 8)));
  client.receive(server.take_packets());
  client.move_to(IBV_QPS_RTS);
  EXPECT_THAT(post(send(client.sge(0, 8)).id(4)), SizeIs(1));
  EXPECT_THAT(client.take_completions(),
              ElementsAre(completed(1, IBV_WC_LOC_PROT_ERR), completed(2, IBV_WC_WR_FLUSH_ERR),
                          completed(3), completed(4)));
}

TEST_F(Uc, SqdFinishesTheMessageUnderWayAndHoldsTheNext) {
  client.link_room = 1;
  post(send(client.sge(0, 2 * mtu)).id(1));
  post(send(client.sge(0, 8)).id(2));
  client.move_to(IBV_QPS_SQD);
  EXPECT_THAT(client.take_events(), IsEmpty());

  client.link_room = 10;
  client.advance(0s);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(1)));
  EXPECT_THAT(client.take_events(), ElementsAre(IBV_EVENT_SQ_DRAINED));
  client.move_to(IBV_QPS_RTS);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(2)));
}

struct UcBacklog : Uc {
  // Leaves the server with `completions` unpolled completions and no receive posted. Returns one
  // more SEND packet, which has not been delivered.
  Carried after(std::uint32_t completions) {
    for (std::uint32_t i = 0; i < completions; ++i) {
      server.post_receive({});
      server.receive(post({IBV_WR_SEND, {}}));
    }
    return post({IBV_WR_SEND, {}}).at(0);
  }
};

TEST_F(UcBacklog, PacketsWaitInOrderForAProgramThatIsFarBehind) {
  server.receive(after(UnreliableResponder::backlog));
  server.receive(post(send(client.sge(0, 8))).at(0));
  EXPECT_TRUE(server.pauses_its_senders());

  server.take_completions();
  server.post_receive({}, 1);
  server.post_receive({server.sge(0, 8)}, 2);
  server.advance(0s);
  EXPECT_THAT(server.take_completions(), ElementsAre(completed(1), completed(2)));
  EXPECT_EQ(server.bytes(0, 8), pattern(8));
  EXPECT_FALSE(server.pauses_its_senders());
}

TEST_F(UcBacklog, TheyWaitOnlyOnce) {
  const Carried next = after(UnreliableResponder::backlog);
  server.receive(next);
  server.advance(UnreliableResponder::longest_wait - 1ns);
  EXPECT_EQ(server.counters().no_receive_pkts, 0);
  server.advance(1ns);
  server.receive(next);
  EXPECT_EQ(server.counters().no_receive_pkts, 2);
  EXPECT_FALSE(server.pauses_its_senders());
}

TEST_F(UcBacklog, AQpInErrorPausesNobody) {
  server.receive(after(UnreliableResponder::backlog));
  server.move_to(IBV_QPS_ERR);
  EXPECT_FALSE(server.pauses_its_senders());
}

TEST_F(UcBacklog, OtherwiseAPacketIsDroppedAtOnce) {
  server.receive(after(UnreliableResponder::backlog - 1));
  EXPECT_EQ(server.counters().no_receive_pkts, 1);
}

TEST_F(Uc, IgnoresThePacketsOfAnotherService) {
  Node reliable;
  reliable.post(write(reliable.sge(0, 8), server.remote()));
  server.receive(reliable.take_packets());
  EXPECT_EQ(server.counters().stray_pkts, 1);
}

TEST(RcDrain, WaitsForTheAcknowledgementAndRetriesMeanwhile) {
  Node client;
  Node server;
  client.post(write(client.sge(0, 8), server.remote()).id(1));
  client.take_packet();
  client.move_to(IBV_QPS_SQD);
  client.post(write(client.sge(0, 8), server.remote()).id(2));
  EXPECT_THAT(client.take_events(), IsEmpty());

  client.time_out();
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(1)));
  EXPECT_THAT(client.take_events(), ElementsAre(IBV_EVENT_SQ_DRAINED));

  client.advance(100 * ack_timeout);  // No timeout runs for a request that waits in SQD.
  client.move_to(IBV_QPS_RTS);
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(2)));
}

TEST(RcAtomicWrite, ALostAnswerRepeatsTheAnswerButNotTheWrite) {
  Node client;
  Node server;
  client.fill(0, pattern(8));
  client.post({IBV_WR_ATOMIC_WRITE, {client.sge(0, 8)}, server.remote()});
  server.receive(client.take_packet());
  EXPECT_THAT(server.take_packet(), packet(wire::Opcode::rc_read_response_only, 100));
  EXPECT_EQ(server.bytes(0, 8), pattern(8));

  server.fill(0, Image(8));
  client.time_out();
  exchange(client, server);
  EXPECT_THAT(client.take_completions(),
              ElementsAre(AllOf(completed(0), Field(&ibv_wc::opcode, IBV_WC_ATOMIC_WRITE))));
  EXPECT_EQ(server.word(0), 0);
}

}  // namespace
}  // namespace verbena::test
