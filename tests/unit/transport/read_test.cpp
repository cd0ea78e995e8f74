// Tests how a long READ is paced, and how its lost responses are requested again.

#include "transport/congestion/round_trip.hpp"
#include "unit/transport/node.hpp"

namespace verbena::test {
namespace {

using enum wire::Opcode;

testing::Matcher<Carried> request_for(std::uint32_t psn, std::uint32_t packets) {
  return AllOf(packet(rc_read_request, psn),
               Field(&Carried::reth, Field(&wire::Reth::length, packets * mtu)));
}

// A READ of 40 packets that starts at PSN 100, with a window of 16 packets.
struct LongRead : testing::Test {
  static constexpr std::size_t size = 40 * mtu;

  explicit LongRead(Settings settings = {}) : client{limited(settings)} {
    client.link_may_lose = true;
    server.fill(0, pattern(size));
    client.post(read(client.sge(0, size), server.remote()));
    requests = client.take_packets();
  }

  static Settings limited(Settings settings) {
    settings.window = 16;
    settings.retry_cnt = 0;
    return settings;
  }

  std::vector<Carried> responses_but(std::initializer_list<std::uint32_t> lost) {
    server.receive(requests);
    std::vector<Carried> rest = server.take_packets();
    std::erase_if(
        rest, [&](const Carried& one) { return std::ranges::count(lost, one.bth.psn.value()); });
    return rest;
  }

  void expect_done(const std::vector<Carried>& last_requests) {
    server.receive(last_requests);
    exchange(client, server);
    EXPECT_THAT(client.take_completions(), ElementsAre(completed(0)));
    EXPECT_EQ(client.bytes(0, size), pattern(size));
  }

  Node client;
  Node server;
  std::vector<Carried> requests;
};

TEST_F(LongRead, AsksForNoMoreThanItsWindow) {
  EXPECT_THAT(requests, ElementsAre(request_for(100, 4), request_for(104, 4), request_for(108, 4),
                                    request_for(112, 4)));
  EXPECT_EQ(requests[3].reth.address, server.remote(12 * mtu).address);
  expect_done(requests);
}

TEST_F(LongRead, HoldsAFencedRequestUntilAllOfItHasLanded) {
  client.post(write(client.sge(0, 1), server.remote()).flags(IBV_SEND_FENCE));
  while (client.take_completions().empty()) {
    ASSERT_THAT(requests, AllOf(Not(IsEmpty()), Each(Field(&Carried::payload, IsEmpty()))));
    client.receive(responses_but({}));
    requests = client.take_packets();
  }
  EXPECT_THAT(requests, ElementsAre(packet(rc_write_only, 140)));
}

TEST_F(LongRead, AsksAgainOnlyForWhatIsMissingAndNeverAcrossTwoRequests) {
  client.receive(responses_but({102, 103, 104, 110}));
  for (const auto& expected : {request_for(102, 2), request_for(104, 1), request_for(110, 1)}) {
    requests = client.take_packets();
    ASSERT_THAT(requests, Not(IsEmpty()));
    EXPECT_THAT(requests.front(), expected);
    server.receive(requests);
    client.receive(server.take_packets());
  }
  expect_done(client.take_packets());
}

// Once kernel rxe has replayed a READ from some offset, it ignores requests for anything before
// that offset. So a probe must not skip a missing packet.
TEST_F(LongRead, ProbesAResponseThatHasBegunFromItsFirstMissingPacket) {
  client.receive(responses_but({}).front());
  client.advance(RoundTrip::first_probe_timeout);
  EXPECT_THAT(client.take_packets(), ElementsAre(request_for(101, 3)));
}

TEST_F(LongRead, ProbesAnUnansweredRequestWithThatSameRequest) {
  client.advance(RoundTrip::first_probe_timeout);
  EXPECT_THAT(client.take_packets(), ElementsAre(request_for(100, 4)));
}

TEST_F(LongRead, SendsAllAgainOnceAProbeHasMendedOnlyAPart) {
  client.advance(RoundTrip::first_probe_timeout);
  server.receive(client.take_packet());
  client.receive(server.take_packets());
  client.take_packets();
  client.advance(RoundTrip::first_probe_timeout);
  requests = client.take_packets();
  EXPECT_THAT(requests, ElementsAre(request_for(104, 4), request_for(108, 4)));
  expect_done(requests);
}

struct LongReadOneAtATime : LongRead {
  LongReadOneAtATime() : LongRead{{.max_rd_atomic = 1}} {}
};

TEST_F(LongReadOneAtATime, KeepsToMaxRdAtomic) {
  EXPECT_THAT(requests, ElementsAre(request_for(100, 16)));
  expect_done(requests);
}

TEST_F(LongReadOneAtATime, ARepairDoesNotCutShortTheResponseUnderWay) {
  server.link_room = 4;
  client.receive(responses_but({101}));
  server.link_room = 1000;
  server.receive(client.take_packet());
  const auto rest = server.take_packets();
  EXPECT_THAT(rest, SizeIs(1 + 12));
  client.receive(rest);
  expect_done(client.take_packets());
}

struct LongReadWithoutRoom : LongRead {
  LongReadWithoutRoom() : LongRead{{.reorder_room = 0}} {}
};

TEST_F(LongReadWithoutRoom, GoesBackN) {
  client.receive(responses_but({101}));
  requests = client.take_packets();
  EXPECT_THAT(requests, ElementsAre(request_for(101, 3)));
  expect_done(requests);
}

}  // namespace
}  // namespace verbena::test
