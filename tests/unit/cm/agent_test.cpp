// Tests two CM agents against each other. The test acts as their network and their clock.

#include "cm/agent.hpp"

#include <deque>

#include "support/matchers.hpp"

namespace verbena::cm {
namespace {

using test::ElementsAre, test::IsEmpty;
using Kind = Event::Kind;
using wire::RejectReason;

constexpr wire::ServiceId the_service = service_id(wire::PortSpace::tcp, 7);
constexpr Duration one_wait = duration_of(response_timeout);

// An agent, and a program that has one peer at a time.
struct CmHost final : Host, Listener, Client {
  struct TxQueue final : MadSender {
    explicit TxQueue(CmHost& of) : host{of} {}
    void send(const Mad& mad) override { host.sent.push_back(mad); }
    bool is_waiting_for_peer() override { return host.peer_is_stopped; }
    CmHost& host;
  };

  CmHost(const char* ip, std::uint32_t first_id) : address{*wire::Gid::parse(ip)}, id{first_id} {}

  CommId next_id() override { return CommId{id++}; }
  std::unique_ptr<MadSender> sender_for(const wire::Route&) override {
    return std::make_unique<TxQueue>(*this);
  }
  bool covers(const wire::Gid&) const override { return true; }
  bool is_backlogged() const override { return backlogged; }
  wire::Service transport() const override { return listens_for; }
  Client& on_request(Exchange& made, const Mad&) override {
    exchange = &made;
    ++requests;
    return *this;
  }
  void on_event(const Event& event) override {
    events.push_back(event.kind);
    error = event.error;
    if (event.message) message = *event.message;
  }

  template <class Type = Connection, class Step>
  void act(Step step) {
    agent.act(*exchange, [&] { step(dynamic_cast<Type&>(*exchange)); });
  }
  void accept() {
    act([&](Connection& one) { one.accept({{.qpn = wire::Qpn{22}}}, now); });
  }
  void establish() {
    act([](Connection& one) { one.establish(); });
  }
  void disconnect() {
    act([&](Connection& one) { one.disconnect(now); });
  }
  void abandon() {
    act<Exchange>([&](Exchange& one) { one.abandon(now); });
  }
  void advance(Duration duration) {
    const Time end = now + duration;
    while (agent.next_deadline() <= end) agent.run_timers(now = agent.next_deadline());
    now = end;
  }

  // Removes and returns the oldest message that this host has sent, which must be a `Body`.
  template <class Body>
  Mad take() {
    const Mad mad = sent.at(0);
    sent.pop_front();
    EXPECT_EQ(mad.body.index(), Mad::Body{Body{}}.index());
    return mad;
  }
  std::vector<Kind> take_events() { return std::exchange(events, {}); }
  RejectReason reason() const { return std::get<wire::Rej>(message).reason; }

  const wire::Gid address;
  std::uint32_t id;
  Time now{};
  Agent agent{*this};
  Exchange* exchange = nullptr;
  std::deque<Mad> sent;
  std::vector<Kind> events;
  Mad::Body message;
  int error = 0;
  int requests = 0;
  bool backlogged = false;
  bool peer_is_stopped = false;
  wire::Service listens_for = wire::Service::rc;
};

struct Cm : testing::Test {
  void deliver(const Mad& mad, CmHost& to) {
    const CmHost& from = &to == &server ? client : server;
    to.agent.receive(mad, {{from.address, to.address}, ring}, to.now);
  }
  template <class Body>
  Mad pass(CmHost& from) {
    const Mad mad = from.take<Body>();
    deliver(mad, &from == &client ? server : client);
    return mad;
  }

  wire::IpHeader ip() const { return {1, client.address, server.address}; }
  wire::Req req() const {
    return {.service = the_service,
            .qp = {.qpn = wire::Qpn{11}},
            .path = {client.address, server.address},
            .remote_response_timeout = response_timeout,
            .local_response_timeout = response_timeout,
            .max_retries = max_retries,
            .ip = ip()};
  }
  void request() { client.exchange = &client.agent.connect(client, req(), client.now); }
  void look_up() {
    server.listens_for = wire::Service::ud;
    client.exchange = &client.agent.look_up(client, {the_service, ip()}, req().path, client.now);
  }
  void reply() {
    request();
    pass<wire::Req>(client);
    server.accept();
    pass<wire::Rep>(server);
    EXPECT_THAT(client.take_events(), ElementsAre(Kind::replied));
  }
  void connect() {
    reply();
    client.establish();
    pass<wire::Rtu>(client);
    EXPECT_THAT(server.take_events(), ElementsAre(Kind::established));
  }

  CmHost client{"198.18.0.1", 100};
  CmHost server{"198.18.0.2", 200};
  Registration listening = server.agent.listen(the_service, server);
  RingId ring = RingId::network;
};

TEST_F(Cm, AConnectionOpensClosesWaitsAndLeavesNothing) {
  connect();
  EXPECT_EQ(client.agent.next_deadline(), never);
  EXPECT_EQ(server.agent.next_deadline(), never);

  client.disconnect();
  pass<wire::Dreq>(client);
  EXPECT_THAT(server.take_events(), ElementsAre(Kind::disconnected));
  server.disconnect();
  pass<wire::Drep>(server);
  EXPECT_THAT(client.take_events(), ElementsAre(Kind::disconnected));

  for (CmHost* host : {&client, &server}) {
    host->advance(Connection::time_wait);
    EXPECT_THAT(host->take_events(), ElementsAre(Kind::time_wait_over));
    host->abandon();
    EXPECT_EQ(host->agent.size(), 0);
    EXPECT_THAT(host->sent, IsEmpty());
  }
}

TEST_F(Cm, ASilentPeerIsUnreachableAfterTheLastRetry) {
  request();
  client.advance(16 * one_wait - 1ns);
  EXPECT_EQ(client.sent.size(), 16);
  EXPECT_THAT(client.events, IsEmpty());
  client.advance(1ns);
  EXPECT_THAT(client.events, ElementsAre(Kind::unreachable));
  EXPECT_EQ(client.error, ETIMEDOUT);
}

TEST_F(Cm, APeerThatIsStoppedCostsNoRetry) {
  client.peer_is_stopped = true;
  request();
  client.advance(1h);
  EXPECT_EQ(client.sent.size(), 1);
  EXPECT_THAT(client.events, IsEmpty());
}

TEST_F(Cm, ASlowProgramIsWaitedForAndSeesOneRequest) {
  request();
  pass<wire::Req>(client);
  client.advance(one_wait);
  pass<wire::Req>(client);
  pass<wire::Mra>(server);
  client.advance(1min);
  EXPECT_THAT(client.sent, IsEmpty());
  EXPECT_EQ(server.requests, 1);

  server.accept();
  pass<wire::Rep>(server);
  server.advance(one_wait);
  pass<wire::Rep>(server);
  pass<wire::Mra>(client);
  server.advance(1min);
  EXPECT_THAT(server.sent, IsEmpty());
  EXPECT_THAT(client.events, ElementsAre(Kind::replied));
}

TEST_F(Cm, ALostReplyIsRepeatedWhenTheRequestIs) {
  request();
  const Mad first = pass<wire::Req>(client);
  server.accept();
  server.take<wire::Rep>();
  deliver(first, server);
  pass<wire::Rep>(server);
  EXPECT_THAT(client.events, ElementsAre(Kind::replied));
}

TEST_F(Cm, ALostRtuIsRepeatedWhenTheReplyIs) {
  reply();
  client.establish();
  client.take<wire::Rtu>();
  server.advance(one_wait);
  pass<wire::Rep>(server);
  pass<wire::Rtu>(client);
  EXPECT_THAT(server.events, ElementsAre(Kind::established));
  EXPECT_THAT(client.events, IsEmpty());
}

TEST_F(Cm, TheFirstPacketStandsInForTheRtu) {
  reply();
  const auto notify = [&] { server.act([](Connection& one) { one.on_first_packet(); }); };
  notify();
  EXPECT_THAT(server.events, ElementsAre(Kind::established));
  EXPECT_THAT(notify, test::fails_with(EISCONN));
}

TEST_F(Cm, ALostRejectionIsRepeatedEvenAfterTheProgramHasGone) {
  request();
  const Mad first = pass<wire::Req>(client);
  server.act([&](Connection& one) {
    one.reject({.reason = RejectReason::consumer, .private_data = {std::byte{7}}}, server.now);
  });
  server.abandon();
  server.take<wire::Rej>();
  deliver(first, server);
  pass<wire::Rej>(server);
  EXPECT_THAT(client.events, ElementsAre(Kind::rejected));
  EXPECT_EQ(std::get<wire::Rej>(client.message).private_data[0], std::byte{7});
  EXPECT_EQ(server.requests, 1);
  server.advance(Connection::time_wait);
  EXPECT_EQ(server.agent.size(), 0);
}

TEST_F(Cm, NoListenerRejectsAfterFiveTries) {
  listening.reset();
  request();
  for (const Duration pause : {8ms, 24ms, 96ms, 372ms, 0ms}) {
    EXPECT_THAT(client.events, IsEmpty());
    pass<wire::Req>(client);
    pass<wire::Rej>(server);
    client.advance(pause);
  }
  EXPECT_EQ(client.reason(), RejectReason::invalid_service_id);
  EXPECT_EQ(server.agent.size(), 0);
}

TEST_F(Cm, AListenerThatComesAMomentLateIsFound) {
  ring = RingId{5};
  listening.reset();
  request();
  pass<wire::Req>(client);
  pass<wire::Rej>(server);
  client.agent.on_ring_closed(ring, client.now);
  listening = server.agent.listen(the_service, server);
  client.advance(8ms);
  pass<wire::Req>(client);
  EXPECT_EQ(server.requests, 1);
  EXPECT_THAT(client.events, IsEmpty());
}

TEST_F(Cm, AListenerForAnotherTransportRejects) {
  server.listens_for = wire::Service::uc;
  request();
  pass<wire::Req>(client);
  pass<wire::Rej>(server);
  EXPECT_EQ(client.reason(), RejectReason::invalid_transport_type);
}

TEST_F(Cm, AnotherHostCannotAskForLoopback) {
  wire::Req forged = req();
  forged.ip->destination = *wire::Gid::parse("127.0.0.1");
  deliver({.sender = CommId{1}, .body = forged}, server);
  server.take<wire::Rej>();
  EXPECT_EQ(server.requests, 0);
}

TEST_F(Cm, AFullBacklogLeavesTheRequestToBeRepeated) {
  server.backlogged = true;
  request();
  pass<wire::Req>(client);
  EXPECT_THAT(server.sent, IsEmpty());
  server.backlogged = false;
  client.advance(one_wait);
  pass<wire::Req>(client);
  EXPECT_EQ(server.requests, 1);
}

TEST_F(Cm, ARequestThatIsGivenUpCanNoLongerBeAccepted) {
  request();
  pass<wire::Req>(client);
  client.abandon();
  pass<wire::Rej>(client);
  EXPECT_EQ(server.reason(), RejectReason::timeout);
  EXPECT_THAT([&] { server.accept(); }, test::fails_with(EINVAL));
}

TEST_F(Cm, BothEndsMayDisconnectAtOnce) {
  connect();
  client.disconnect();
  server.disconnect();
  pass<wire::Dreq>(client);
  pass<wire::Dreq>(server);
  pass<wire::Drep>(client);
  pass<wire::Drep>(server);
  EXPECT_THAT(client.events, ElementsAre(Kind::disconnected));
  EXPECT_THAT(server.events, ElementsAre(Kind::disconnected));
}

TEST_F(Cm, ADisconnectIsRepeatedAfterTheProgramHasGoneAndIsAnsweredForEver) {
  connect();
  client.abandon();
  pass<wire::Dreq>(client);
  server.abandon();
  server.take<wire::Drep>();
  client.advance(one_wait);
  pass<wire::Dreq>(client);
  server.take<wire::Drep>();  // The server answers again from the time-wait state.

  server.advance(Connection::time_wait);
  ASSERT_EQ(server.agent.size(), 0);
  client.advance(one_wait);
  pass<wire::Dreq>(client);
  pass<wire::Drep>(server);
  client.advance(Connection::time_wait);
  EXPECT_EQ(client.agent.size(), 0);
  EXPECT_THAT(client.events, IsEmpty());
}

TEST_F(Cm, AnUnansweredDisconnectEndsAllTheSame) {
  connect();
  client.disconnect();
  client.advance(16 * one_wait);
  EXPECT_THAT(client.events, ElementsAre(Kind::disconnected));
  EXPECT_EQ(client.error, ETIMEDOUT);
}

TEST_F(Cm, OnlyThePeerCanEndAConnection) {
  connect();
  client.disconnect();
  const Mad real = client.take<wire::Dreq>();
  server.agent.receive(real, {{*wire::Gid::parse("198.18.0.3"), server.address}}, server.now);
  deliver({0, CommId{999}, real.recipient, real.body}, server);
  deliver({0, real.sender, real.recipient, wire::Dreq{wire::Qpn{23}}}, server);
  EXPECT_THAT(server.events, IsEmpty());
  deliver(real, server);
  EXPECT_THAT(server.events, ElementsAre(Kind::disconnected));
}

TEST_F(Cm, ANewRequestFromAConnectedQpEndsTheStaleConnection) {
  connect();
  request();
  pass<wire::Req>(client);
  server.take<wire::Dreq>();
  pass<wire::Rej>(server);
  EXPECT_EQ(client.reason(), RejectReason::stale_connection);
}

TEST_F(Cm, OnlyTheLossOfItsOwnRingDisconnects) {
  ring = RingId{5};
  connect();
  server.agent.on_ring_closed(RingId{4}, server.now);
  EXPECT_THAT(server.events, IsEmpty());
  server.agent.on_ring_closed(ring, server.now);
  EXPECT_THAT(server.events, ElementsAre(Kind::disconnected));
}

TEST_F(Cm, AnIcmpErrorEndsTheWait) {
  request();
  for (const Duration pause : {listener_wait, 0ns}) {
    client.agent.on_icmp_error(client.take<wire::Req>(), IcmpError::nobody_listens, client.now);
    client.advance(pause);
  }
  EXPECT_EQ(client.reason(), RejectReason::invalid_service_id);
  request();
  client.agent.on_icmp_error(client.take<wire::Req>(), IcmpError::host_unreachable, client.now);
  EXPECT_THAT(client.events, ElementsAre(Kind::rejected, Kind::unreachable));
}

TEST_F(Cm, ALookupSurvivesALostReply) {
  look_up();
  pass<wire::SidrReq>(client);
  server.act<Lookup>([&](Lookup& one) { one.reply({.qpn = wire::Qpn{22}}, server.now); });
  server.abandon();
  server.take<wire::SidrRep>();
  client.advance(one_wait);
  pass<wire::SidrReq>(client);
  pass<wire::SidrRep>(server);
  EXPECT_EQ(std::get<wire::SidrRep>(client.message).qpn, wire::Qpn{22});
  EXPECT_EQ(server.requests, 1);
  server.advance(1min);
  EXPECT_EQ(server.agent.size(), 0);
}

TEST_F(Cm, ALookupEndsWithNoListenerAndWithNoAnswer) {
  listening.reset();
  look_up();
  for (const Duration pause : {listener_wait, 0ns}) {
    pass<wire::SidrReq>(client);
    pass<wire::SidrRep>(server);
    client.advance(pause);
  }
  EXPECT_EQ(std::get<wire::SidrRep>(client.message).status, wire::SidrStatus::unsupported);
  look_up();
  client.advance(16 * one_wait);
  EXPECT_THAT(client.events, ElementsAre(Kind::replied, Kind::unreachable));
}

}  // namespace
}  // namespace verbena::cm
