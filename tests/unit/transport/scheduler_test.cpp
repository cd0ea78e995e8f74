#include <random>

#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

TEST(Scheduler, DropsPacketsThatAreNotTheConnections) {
  Node client;
  Node server;
  client.post(write(client.sge(0, 8), server.remote()));
  const Carried request = client.take_packet();

  Carried other_qp = request;
  other_qp.bth.destination = wire::Qpn{9};
  Carried other_partition = request;
  other_partition.bth.pkey = 0x8001;
  server.receive({other_qp, other_partition});
  server.receive({request}, {.link = 1});
  server.receive({request}, {.route = {.source = *wire::Gid::parse("198.18.0.9")}});

  EXPECT_EQ(server.counters().stray_pkts, 4);
  EXPECT_THAT(server.take_packets(), IsEmpty());
}

TEST(Scheduler, AnnouncesTheFirstRequestThatComesInRtr) {
  Node client;
  Node server{{.state = IBV_QPS_RTR}};
  client.post(write(client.sge(0, 2 * mtu), server.remote()));
  exchange(client, server);
  EXPECT_THAT(server.take_events(), ElementsAre(IBV_EVENT_COMM_EST));
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
}

TEST(Scheduler, FlushesBothQueuesOnErrorAndWhateverIsPostedLater) {
  Node node;
  node.post(send(node.sge(0, 8)).id(1).flags(0));
  node.post_receive({}, 2);
  node.move_to(IBV_QPS_ERR);
  node.post(send(node.sge(0, 8)).id(3));
  node.post_receive({}, 4);

  const auto flushed = [](int id) { return completed(id, IBV_WC_WR_FLUSH_ERR); };
  EXPECT_THAT(node.take_completions(), ElementsAre(flushed(1), flushed(2), flushed(3), flushed(4)));
}

TEST(Scheduler, ResetLeavesNoCompletionTimerOrRequestBehind) {
  Node client;
  Node server;
  client.post(write(client.sge(0, 8), server.remote()));
  exchange(client, server);
  client.post(write(client.sge(0, 8), server.remote()));
  client.take_packet();

  client.move_to(IBV_QPS_RESET);
  EXPECT_EQ(client.next_deadline(), never);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) client.move_to(state);
  client.post(send(client.sge(0, 8)));
  EXPECT_THAT(client.take_packet(), packet(wire::Opcode::rc_send_only, 100));
  EXPECT_THAT(client.take_completions(), IsEmpty());
}

TEST(Scheduler, GivesLongTurnsOnlyOnALinkThatWantsThem) {
  constexpr std::size_t packets = 3 * packets_per_turn;
  for (const bool wants_long_turns : {false, true}) {
    const Settings settings{.window = 2 * packets, .link_wants_long_turns = wants_long_turns};
    Node client{settings};
    Node server{settings};
    client.post(read(client.sge(0, packets * mtu), server.remote()));
    server.receive(client.take_packets());
    EXPECT_THAT(server.turns, SizeIs(wants_long_turns ? 1 : 3));

    Node writer{settings};
    writer.post(write(writer.sge(0, packets * mtu), server.remote()));
    // The post itself gives the first turn.
    EXPECT_THAT(writer.turns, SizeIs(wants_long_turns ? 0 : 2));
    EXPECT_THAT(writer.take_packets(), SizeIs(packets));
  }
}

// Drops one packet in ten, and duplicates one in ten.
std::vector<Carried> mistreat(const std::vector<Carried>& packets, std::mt19937& random) {
  std::vector<Carried> delivered;
  for (const Carried& one : packets) {
    const auto fate = random() % 10;
    if (fate != 0) delivered.push_back(one);
    if (fate == 1) delivered.push_back(one);
  }
  return delivered;
}

TEST(Scheduler, EveryOperationSurvivesLossAndDuplicationAcrossThePsnWrap) {
  constexpr std::size_t size = 5 * mtu + 3;
  constexpr Settings settings{.first_psn = 0xfffff0, .window = 8, .retry_cnt = 7, .rnr_retry = 7};
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random{seed};
    Node client{settings};
    Node server{settings};
    client.fill(0, pattern(size));
    for (int round = 0; round < 4; ++round) {
      const std::size_t place = 4096 * (1 + round);
      server.post_receive({server.sge(place + 2048, size)});
      client.post(write(client.sge(0, size), server.remote(place)));
      client.post(read(client.sge(place, size), server.remote(place)));
      client.post(fetch_add(client.sge(place + 2048, 8), server.remote(), 1));
      client.post(send(client.sge(0, size)));
    }
    for (int step = 0; step < 500; ++step) {
      server.receive(mistreat(client.take_packets(), random));
      client.receive(mistreat(server.take_packets(), random));
      client.advance(ack_timeout / 2);
    }

    EXPECT_THAT(client.take_completions(), AllOf(SizeIs(16), Each(completed(0))));
    EXPECT_THAT(server.take_completions(), AllOf(SizeIs(4), Each(completed(0))));
    EXPECT_EQ(server.word(0), 4);
    for (int round = 0; round < 4; ++round) {
      const std::size_t place = 4096 * (1 + round);
      EXPECT_EQ(client.bytes(place, size), pattern(size));
      EXPECT_EQ(client.word(place + 2048), round);
      EXPECT_EQ(server.bytes(place + 2048, size), pattern(size));
    }
  }
}

}  // namespace
}  // namespace verbena::test
