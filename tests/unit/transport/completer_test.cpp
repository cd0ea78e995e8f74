#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;

TEST(Completer, OneAckCompletesAllBeforeItButReportsOnlyTheSignaled) {
  Node client;
  Node server;
  client.post(write(client.sge(0, 8), server.remote()).id(1));
  client.post(write(client.sge(0, 8), server.remote()).id(2).flags(0));
  client.post(write(client.sge(0, 8), server.remote()).id(3));
  server.receive(client.take_packets());
  EXPECT_THAT(client.take_completions(), IsEmpty());

  client.receive(server.take_packet());
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(1), completed(3)));
}

TEST(Completer, IgnoresAnAckForWhatWasNeverSent) {
  Node client;
  Node server;
  client.post(write(client.sge(0, 8), server.remote()));
  server.receive(client.take_packet());
  Carried ghost = server.take_packet();
  ghost.bth.psn += 1;
  client.receive(ghost);
  EXPECT_THAT(client.take_completions(), IsEmpty());
}

TEST(Completer, ProbesHalfWayAndTimesOutNoSoonerThanTheAdvertisedAckDelay) {
  for (const std::uint8_t timeout : Image{1, 8, local_ca_ack_delay}) {
    Node client{{.timeout = timeout, .retry_cnt = 0}};
    client.post(send(client.sge(0, 8)));
    client.take_packet();
    client.advance(ack_timeout / 2 - 1ns);
    EXPECT_THAT(client.take_packets(), IsEmpty());
    client.advance(1ns);
    EXPECT_THAT(client.take_packet(), packet(rc_send_only, 100));
    client.advance(ack_timeout / 2 - 1ns);
    EXPECT_THAT(client.take_completions(), IsEmpty());
    client.advance(1ns);
    EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_RETRY_EXC_ERR)));
  }
}

TEST(Completer, APauseOfTheWholeMachineCostsNoRetry) {
  Node client{{.retry_cnt = 0}};
  Node server;
  client.post(write(client.sge(0, 8), server.remote()));
  client.advance(1h);
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
}

TEST(Completer, TakesAReceiptOfItsOwnPeerAsAnAck) {
  Node client;
  client.post(send(client.sge(0, 8)));
  client.receive(wire::Receipt{wire::Qpn{node_qpn}, wire::Qpn{node_qpn + 1}, wire::Psn{100}});
  EXPECT_THAT(client.take_completions(), IsEmpty());
  client.receive(wire::Receipt{wire::Qpn{node_qpn}, wire::Qpn{node_qpn}, wire::Psn{100}});
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
}

TEST(Completer, ResendsLittleAfterATimeoutAndRegainsItsWindow) {
  Node client;
  Node server;
  for (int i = 0; i < 12; ++i) client.post(write(client.sge(0, 32 * mtu), server.remote()));
  const auto burst = [&] {
    for (int turn = 0; turn < 8; ++turn) client.advance(0ns);
    return client.take_packets();
  };
  EXPECT_THAT(burst(), SizeIs(64));
  client.time_out();

  for (const int size : {2, 4, 8, 16, 32, 34, 36}) {
    const auto packets = burst();
    EXPECT_THAT(packets, SizeIs(size));
    server.receive(packets);
    client.receive(server.take_packets());
  }
}

TEST(Completer, GivesUpAfterTheRetryCountEvenIfThatIsSeven) {
  for (const std::uint8_t retries : Image{0, 3, 7}) {
    Node client{{.retry_cnt = retries}};
    client.post(send(client.sge(0, 8)).id(1).flags(0));
    client.post(send(client.sge(0, 8)).id(2));
    for (int i = 0; i < 10; ++i) client.time_out();

    EXPECT_THAT(client.take_packets(), SizeIs(2 * (1 + retries)));
    EXPECT_THAT(client.take_completions(),
                ElementsAre(completed(1, IBV_WC_RETRY_EXC_ERR), completed(2, IBV_WC_WR_FLUSH_ERR)));
    EXPECT_EQ(client.state(), IBV_QPS_ERR);
  }
}

TEST(Completer, WaitsForEverWithATimeoutOfZero) {
  Node client{{.timeout = 0}};
  client.post(send(client.sge(0, 8)));
  EXPECT_EQ(client.next_deadline(), never);
}

TEST(Completer, SpendsNoRetryOnAPeerThatHasYetToRead) {
  Node client{{.retry_cnt = 0}};
  client.peer_is_slow = true;
  client.post(send(client.sge(0, 8)));
  for (int i = 0; i < 10; ++i) client.time_out();
  EXPECT_THAT(client.take_packets(), SizeIs(1));
  EXPECT_EQ(client.state(), IBV_QPS_RTS);
}

TEST(Completer, StartsTheRetryCountAfreshAfterProgress) {
  Node client{{.retry_cnt = 1}};
  Node server;
  for (int id = 0; id < 3; ++id) {
    client.post(write(client.sge(0, 8), server.remote()).id(id));
    client.take_packet();
    client.time_out();
    exchange(client, server);
    EXPECT_THAT(client.take_completions(), ElementsAre(completed(id)));
  }
}

TEST(Completer, WaitsAsLongAsAnRnrNakAsks) {
  const std::pair<std::uint8_t, Duration> from_the_specification[]{
      {1, 10us}, {2, 20us}, {3, 30us}, {12, 640us}, {13, 960us}, {31, 491520us}, {0, 655360us}};
  for (const auto& [code, delay] : from_the_specification) {
    Node client;
    Node server{{.min_rnr_timer = code}};
    client.post(send(client.sge(0, 8)));
    exchange(client, server);

    client.advance(delay - 1ns);
    EXPECT_THAT(client.take_packets(), IsEmpty()) << "code " << int{code};
    client.advance(1ns);
    EXPECT_THAT(client.take_packets(), SizeIs(1)) << "code " << int{code};
  }
}

TEST(Completer, GivesUpAfterTheRnrRetryCountUnlessThatIsSeven) {
  const auto refuse_twenty_times = [](Node& client) {
    Node server;
    client.post(send(client.sge(0, 8)));
    for (int i = 0; i < 20; ++i) {
      exchange(client, server);
      client.advance(1ms);
    }
    return server.counters().send_rnr_err;
  };
  Node hasty{{.rnr_retry = 2}};
  EXPECT_EQ(refuse_twenty_times(hasty), 3);
  EXPECT_THAT(hasty.take_completions(), ElementsAre(completed(0, IBV_WC_RNR_RETRY_EXC_ERR)));

  Node patient{{.rnr_retry = 7}};
  EXPECT_EQ(refuse_twenty_times(patient), 20);
  EXPECT_THAT(patient.take_completions(), IsEmpty());
}

TEST(Completer, AsksOnlyForWhatIsMissingOfARead) {
  Node client;
  Node server;
  server.fill(0, pattern(4 * mtu));
  client.post(read(client.sge(0, 4 * mtu), server.remote()));
  server.receive(client.take_packet());
  const auto responses = server.take_packets();
  client.receive({responses[0], responses[2], responses[3]});

  const Carried again = client.take_packet();
  EXPECT_THAT(again, packet(rc_read_request, 101));
  EXPECT_EQ(again.reth.address, server.remote(mtu).address);
  EXPECT_EQ(again.reth.length, mtu);

  server.receive(again);
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
  EXPECT_EQ(client.bytes(0, 4 * mtu), pattern(4 * mtu));
}

TEST(Completer, TakesAnAckBeyondAReadAsTheLossOfItsData) {
  Node client;
  Node server;
  client.post(read(client.sge(0, 8), server.remote()));
  client.post(write(client.sge(0, 8), server.remote()));
  server.receive(client.take_packets());
  client.receive(server.take_packets().at(1));

  EXPECT_THAT(client.take_completions(), IsEmpty());
  const Carried again = client.take_packet();
  EXPECT_THAT(again, packet(rc_read_request, 100));
  server.receive(again);
  client.receive(server.take_packet());
  EXPECT_THAT(client.take_completions(), SizeIs(2));
}

TEST(Completer, PlacesNoByteOfAResponseThatIsTooLong) {
  Node client;
  Node server;
  client.post(read(client.sge(0, 8), server.remote()));
  server.receive(client.take_packet());
  Carried response = server.take_packet();
  response.payload.assign(12, 0xff);
  client.receive(response);

  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_LOC_LEN_ERR)));
  EXPECT_THAT(client.bytes(0, 16), Each(0));
}

TEST(Completer, RefusesAResponseOfTheWrongKind) {
  Node client;
  client.post(send(client.sge(0, 8)));
  Carried response = client.take_packet();
  response.bth.opcode = rc_read_response_only;
  client.receive(response);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_BAD_RESP_ERR)));
}

TEST(Completer, PlacesNothingInMemoryDeregisteredDuringARead) {
  Node client;
  Node server;
  server.fill(0, {1});
  client.post(read(client.sge(0, 8), server.remote()));
  client.deregister();
  exchange(client, server);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_LOC_PROT_ERR)));
  EXPECT_THAT(client.bytes(0, 8), Each(0));
}

}  // namespace
}  // namespace verbena::test
