// Fuzzes the connection manager. Its peers send any message at any time, while its clients make any
// call that is allowed. Once the clients have gone and the timers have expired, it must have no
// state left.

#include <list>

#include "base/error.hpp"
#include "cm/agent.hpp"
#include "fuzz/fuzz.hpp"

namespace verbena::fuzz {
namespace {

using cm::Agent, cm::IcmpError, cm::RingId, cm::Client, cm::MadSender, cm::Exchange, cm::Lookup;
using wire::CommId, wire::Mad;

class CmVictim final : cm::Host, cm::Listener {
 public:
  explicit CmVictim(Input& input) : input_{input} {}

  void take_step() {
    switch (input_.up_to(9)) {
      case 0: open(); break;
      case 1:
      case 2:
        if (!users_.empty()) act();
        break;
      case 3: run_until(now_ + input_.one_of<Duration>({10ms, 2s, 80s})); break;
      case 4:
        agent_.on_icmp_error(
            some_mad(), input_.one_of({IcmpError::nobody_listens, IcmpError::host_unreachable}),
            now_);
        break;
      case 5: agent_.on_ring_closed(RingId{1}, now_); break;
      default: receive();
    }
  }

  void finish() {
    for (User& user : users_) agent_.act(*user.exchange, [&] { user.exchange->abandon(now_); });
    users_.clear();
    run_until(never - 1ns);
    expect(agent_.size() == 0, "no exchange is left");
  }

 private:
  struct User final : Client {
    void on_event(const cm::Event& /*event*/) override {}
    Exchange* exchange = nullptr;
  };

  struct Checker final : MadSender {
    void send(const Mad& mad) override {
      const wire::MadPacket bytes = build_mad(mad, {});
      wire::Packet packet;
      expect(parse(bytes, packet) && parse_mad(packet), "it sends sound messages only");
    }
    bool is_waiting_for_peer() override { return false; }
  };

  CommId next_id() override { return CommId{++last_id_}; }
  std::unique_ptr<MadSender> sender_for(const wire::Route&) override {
    return std::make_unique<Checker>();
  }
  bool covers(const wire::Gid& /*address*/) const override { return true; }
  bool is_backlogged() const override { return users_.size() > 8; }
  wire::Service transport() const override { return transport_; }
  Client& on_request(Exchange& exchange, const Mad& /*request*/) override {
    User& user = users_.emplace_back();
    user.exchange = &exchange;
    return user;
  }

  void run_until(Time end) {
    while (agent_.next_deadline() <= end) agent_.run_timers(now_ = agent_.next_deadline());
    if (end < never - 1ns) now_ = end;
  }

  wire::Qpn some_qpn() { return wire::Qpn{input_.up_to(2)}; }
  wire::TimeCode some_time() { return static_cast<wire::TimeCode>(input_.up_to(31)); }
  wire::Req some_req(const wire::Route& route) {
    return {.service = service,
            .qp = {some_qpn()},
            .path = route,
            .remote_response_timeout = some_time(),
            .local_response_timeout = some_time(),
            .max_retries = static_cast<std::uint8_t>(input_.up_to(15)),
            .ip = wire::IpHeader{1, route.source, route.destination}};
  }

  Mad some_mad() {
    const auto subject = static_cast<wire::Subject>(input_.up_to(2));
    const auto reason =
        input_.one_of({wire::RejectReason::invalid_service_id, wire::RejectReason::consumer});
    const std::array<Mad::Body, 9> bodies{
        some_req(inward_),
        wire::Mra{subject, some_time()},
        wire::Rej{subject, reason},
        wire::Rep{{some_qpn()}},
        wire::Rtu{},
        wire::Dreq{some_qpn()},
        wire::Drep{},
        wire::SidrReq{service, wire::IpHeader{1, inward_.source, inward_.destination}},
        wire::SidrRep{static_cast<wire::SidrStatus>(input_.up_to(2))}};
    return {0, CommId{input_.up_to(3)}, CommId{input_.up_to(last_id_)}, bodies.at(input_.up_to(8))};
  }

  void receive() {
    wire::MadPacket bytes = build_mad(some_mad(), {});
    input_.garble(bytes);
    wire::Packet packet;
    const std::optional<Mad> mad = parse(bytes, packet) ? parse_mad(packet) : std::nullopt;
    if (mad)
      agent_.receive(*mad, {input_.rarely() ? outward_ : inward_, RingId{input_.up_to(1)}}, now_);
  }

  void open() {
    if (is_backlogged()) return;
    User& user = users_.emplace_back();
    if (input_.flag())
      user.exchange = &agent_.connect(user, some_req(outward_), now_);
    else
      user.exchange = &agent_.look_up(user, {service}, outward_, now_);
  }

  void act() {
    const auto user = std::next(users_.begin(), input_.up_to(users_.size() - 1));
    Exchange& exchange = *user->exchange;
    if (input_.rarely()) {
      agent_.act(exchange, [&] { exchange.abandon(now_); });
      users_.erase(user);
      return;
    }
    try {
      agent_.act(exchange, [&] { step_of_client(exchange); });
    } catch (const Refusal&) {  // The current state does not allow this call.
    }
  }

  void step_of_client(Exchange& exchange) {
    auto* connection = dynamic_cast<cm::Connection*>(&exchange);
    if (!connection) return dynamic_cast<Lookup&>(exchange).reply({}, now_);
    switch (input_.up_to(5)) {
      case 0: return connection->accept({{some_qpn()}}, now_);
      case 1: return connection->establish();
      case 2: return connection->disconnect(now_);
      case 3: return connection->on_first_packet();
      case 4: return connection->reject({.reason = wire::RejectReason::consumer}, now_);
      default: return connection->notify_peer_of_close(now_);
    }
  }

  static constexpr wire::ServiceId service = service_id(wire::PortSpace::tcp, 1);

  Input& input_;
  const wire::Service transport_ = input_.one_of({wire::Service::rc, wire::Service::ud});
  const wire::Route outward_{*wire::Gid::parse("198.18.0.1"), *wire::Gid::parse("198.18.0.2")};
  const wire::Route inward_{outward_.destination, outward_.source};
  Time now_{};
  std::uint32_t last_id_ = 0;
  std::list<User> users_;
  Agent agent_{*this};
  const Registration listening_ = agent_.listen(service, *this);
};

}  // namespace

void cm_messages(Input& input) {
  CmVictim victim{input};
  while (input.has_more()) victim.take_step();
  victim.finish();
}

}  // namespace verbena::fuzz
