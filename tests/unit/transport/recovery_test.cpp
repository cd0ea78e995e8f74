// Tests how RC recovers from a loss without waiting for the ACK timeout, and how it slows down.

#include "transport/congestion/round_trip.hpp"
#include "transport/rc/rc_responder.hpp"
#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;

// The client has sent a WRITE of six packets from PSN 100. The test decides which ones arrive.
struct Recovery : testing::Test {
  explicit Recovery(const Settings& of_server = {}) : server{of_server} {
    client.link_may_lose = true;
    client.fill(0, pattern(6 * mtu));
    client.post(write(client.sge(0, 6 * mtu), server.remote()));
    sent = client.take_packets();
  }

  std::vector<Carried> all_but(std::initializer_list<std::uint32_t> lost) const {
    std::vector<Carried> rest = sent;
    std::erase_if(
        rest, [&](const Carried& one) { return std::ranges::count(lost, one.bth.psn.value()); });
    return rest;
  }

  // Delivers `arriving` to the server and its answers to the client. Returns the PSNs that the
  // client sends next.
  std::vector<std::uint32_t> round(const std::vector<Carried>& arriving) {
    server.receive(arriving);
    client.receive(server.take_packets());
    return take_psns();
  }

  std::vector<std::uint32_t> take_psns() {
    std::vector<std::uint32_t> psns;
    for (const Carried& one : last = client.take_packets()) psns.push_back(one.bth.psn.value());
    return psns;
  }

  void expect_done() {
    EXPECT_THAT(round(last), IsEmpty());
    EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
    EXPECT_EQ(server.bytes(0, 6 * mtu), pattern(6 * mtu));
  }

  Node client{{.timeout = 16}};  // 268 ms
  Node server;
  std::vector<Carried> sent;
  std::vector<Carried> last;
};

// The responder drops the packets that follow a gap, as kernel rxe's does.
struct RecoveryBesideRxe : Recovery {
  RecoveryBesideRxe() : Recovery{{.reorder_room = 0}} {}
};

TEST_F(Recovery, SendsOnlyWhatWasLost) {
  EXPECT_THAT(round(all_but({101, 104})), ElementsAre(101));
  EXPECT_THAT(round(last), ElementsAre(104));
  expect_done();
  EXPECT_EQ(server.counters().recovered_pkts, 3);
}

TEST_F(Recovery, ActsOnceOnANakThatComesTwice) {
  server.receive(all_but({101}));
  const Carried refusal = server.take_packet();
  client.receive({refusal, refusal});
  EXPECT_THAT(take_psns(), ElementsAre(101));
  EXPECT_EQ(client.counters().completer_retry_err, 1);
}

TEST_F(Recovery, NeedsNothingAgainAfterReorderingWithinABurst) {
  std::ranges::reverse(last = sent);
  expect_done();
}

TEST_F(RecoveryBesideRxe, GoesBackNWhenOnlyTheOnePacketIsAcknowledged) {
  EXPECT_THAT(round(all_but({101})), ElementsAre(101));
  EXPECT_THAT(round(last), ElementsAre(102, 103));  // The client's window has shrunk.
  EXPECT_THAT(round(last), ElementsAre(104, 105));
  expect_done();
}

TEST_F(Recovery, ProbesAfterALostNakAndUsesUpNoRetry) {
  server.receive(all_but({100}));
  server.take_packet();
  client.advance(RoundTrip::first_probe_timeout);
  EXPECT_THAT(take_psns(), ElementsAre(100, 105));
  expect_done();
  EXPECT_EQ(client.counters().completer_retry_err, 0);
}

TEST_F(Recovery, ProbesOnceTheMeasuredRoundTripHasPassed) {
  client.advance(1ms);
  last = sent;
  expect_done();
  client.post(write(client.sge(0, 8), server.remote()));
  client.take_packet();
  client.advance(3ms - 1ns);  // The timeout is the RTT plus four times its initial deviation.
  EXPECT_THAT(take_psns(), IsEmpty());
  client.advance(1ns);
  EXPECT_THAT(take_psns(), ElementsAre(106));
}

TEST_F(Recovery, ProbesLessAndLessOftenAndStillGivesUpInTime) {
  const Duration timeout = 4096ns * (1 << 16);
  for (Duration waited{}; waited < 4 * timeout + 8ms; waited += 1ms) client.advance(1ms);
  // Each of the four tries has probes after 10, 30, 70 and 150 ms, and one at half the timeout.
  EXPECT_EQ(client.counters().probes_sent, 4 * 5);
  EXPECT_THAT(client.take_completions(), ElementsAre(completed(0, IBV_WC_RETRY_EXC_ERR)));
}

TEST_F(Recovery, ForgetsEarlyRequestsAfterAWhile) {
  server.receive(all_but({100}));
  server.take_packet();
  server.advance(RcResponder::early_lifetime);
  server.receive(sent[0]);
  EXPECT_THAT(server.bytes(mtu, 5 * mtu), Each(0));
  EXPECT_EQ(server.next_deadline(), never);
}

TEST(EarlyRequest, IsCheckedAgainstTheKeysOfItsTurn) {
  Node client;
  Node server;
  client.fill(0, {1});
  client.post({IBV_WR_RDMA_WRITE, {}});
  client.post(write(client.sge(0, 1), server.remote()));
  const auto packets = client.take_packets();
  server.receive(packets[1]);
  server.take_packet();
  server.deregister();
  server.receive(packets[0]);
  EXPECT_THAT(server.take_packet(), nak(wire::NakCode::remote_access_error, 101));
  EXPECT_THAT(server.bytes(0, 1), Each(0));
}

TEST(Ecn, MarksDrawOneCnpInAWhileAndThatHalvesTheWindow) {
  Node client{{.window = 32}};
  Node server;
  client.post(write(client.sge(0, 128 * mtu), server.remote()));
  const auto burst = client.take_packets();
  ASSERT_THAT(burst, SizeIs(32));

  server.receive(burst, {.route = {.traffic_class = wire::Route::congestion_experienced}});
  const auto answers = server.take_packets();
  EXPECT_THAT(answers, ElementsAre(packet(cnp, 0), ack(131)));
  client.receive(answers);
  EXPECT_THAT(client.take_packets(), SizeIs(16 + 2));  // The window was halved, then grew by 2.
}

TEST(SharedWindow, CountsEachShareUntilItGoesOrLapses) {
  const auto window = std::make_shared<SharedWindow>();
  SharedWindow::Share lively{window};
  SharedWindow::Share silent{window};
  SharedWindow::Share{window}.set(100, Time{});
  silent.set(5, Time{});
  for (const auto& [periods, total] : {std::pair{0, 7U}, {1, 7U}, {2, 2U}}) {
    const Time now = Time{} + periods * SharedWindow::period;
    lively.set(2, now);
    EXPECT_EQ(lively.total(now), total);
  }
  silent.set(1, Time{} + 2 * SharedWindow::period);
  EXPECT_EQ(lively.total(Time{} + 2 * SharedWindow::period), 3);
}

}  // namespace
}  // namespace verbena::test
