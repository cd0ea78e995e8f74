#pragma once

#include <memory>
#include <optional>

#include "base/time.hpp"
#include "wire/mad.hpp"

namespace verbena::cm {

using wire::CommId;
using wire::Mad;

constexpr Duration duration_of(wire::TimeCode code) {
  return 4096ns * (1LL << static_cast<unsigned>(code));
}

// What we ask of peers and promise them: an answer within 1.07 s, or a silent peer is given up
// after 17 s. A program that is slow to answer gets 69 s for each try instead.
inline constexpr wire::TimeCode response_timeout{18};
inline constexpr std::uint8_t max_retries = 15;
inline constexpr wire::TimeCode service_timeout{24};

// Programs such as perftest and qperf tell their peer to connect just before they listen. An
// adapter is slow enough to hide that race, and we are not. So a port with no listener is tried for
// this long.
inline constexpr Duration listener_wait = 500ms;

// What brings one peer's messages on this host, and breaks when that peer dies.
enum class RingId : std::uint32_t { network = 0 };

struct Origin {
  wire::Route route;
  RingId ring = RingId::network;
};

// The way to one peer, and all that the CM knows of a link. A message may be lost.
class MadSender {
 public:
  virtual ~MadSender() = default;
  virtual void send(const Mad& mad) = 0;
  // True if the peer is known to be alive but has yet to read what was sent.
  virtual bool is_waiting_for_peer() = 0;
};

struct Event {
  enum class Kind : std::uint8_t {
    replied,  // With a REP, or a SIDR_REP of any status.
    established,
    rejected,
    unreachable,
    disconnected,
    time_wait_over,
  };

  Kind kind{};
  const Mad::Body* message = nullptr;  // For `replied` and `rejected`.
  int error = 0;                       // Why no answer came.
};

// The program's side of an exchange. It must not call back into the CM from here.
class Client {
 public:
  virtual ~Client() = default;
  virtual void on_event(const Event& event) = 0;
};

// What the network says of a message that it could not deliver.
enum class IcmpError : std::uint8_t { nobody_listens, host_unreachable };

// A conversation with one peer, and the timer that repeats its last message. It outlives its client
// for as long as the peer may still need an answer.
class Exchange {
 public:
  // Who takes part. The route leads to the peer.
  struct Parties {
    CommId id{};
    wire::Route route;
    std::unique_ptr<MadSender> sender;
  };

  Exchange(const Exchange&) = delete;
  virtual ~Exchange() = default;

  CommId id() const { return id_; }
  CommId peer_id() const { return peer_id_; }
  const wire::Route& route() const { return route_; }
  Time deadline() const { return deadline_; }
  bool is_finished() const { return !client_ && deadline_ == never; }
  bool depends_on(RingId ring) const { return ring_ == ring; }

  void attach(Client& client) { client_ = &client; }
  // Tells the peer that this end is going, in whatever way the state calls for.
  virtual void notify_peer_of_close(Time now) = 0;
  // The client has gone.
  void abandon(Time now);

  // Whether the message comes from this exchange's peer.
  bool accepts(const Mad& mad, const Origin& origin) const;
  void receive(const Mad& mad, const Origin& origin, Time now);
  void on_icmp_error(const Mad& mad, IcmpError icmp_error, Time now);
  void on_timer(Time now);
  virtual void on_peer_gone(Time now) = 0;

 protected:
  Exchange(Parties parties, std::uint64_t transaction);

  struct RetryPolicy {
    Duration timeout = duration_of(response_timeout);
    unsigned retries = max_retries;
  };

  virtual void on_message(const Mad& mad, Time now) = 0;
  // The message that is being repeated will get no answer. ECONNREFUSED means that nobody is there.
  virtual void on_no_answer(int error, Time now) = 0;
  virtual void on_linger_over() = 0;

  void send(const Mad::Body& body) { sender_->send(envelope(body)); }
  // For a message that is to be repeated if the peer repeats its own.
  void answer(const Mad::Body& body);
  void answer_again();
  // For a message that is to be repeated until it is answered.
  void ask(const Mad::Body& body, RetryPolicy retry, Time now);
  void wait_longer(Duration timeout, Time now);
  // For a request that has found no listener. False once the grace is over.
  bool ask_again_soon(Time now);
  void stop_timer() { deadline_ = never; }
  // Stays for the sake of late messages, and then calls `on_linger_over`.
  void linger(Duration duration, Time now);
  void report(const Event& event) const;

  CommId peer_id_ = CommId::none;
  std::uint64_t transaction_;

 private:
  Mad envelope(const Mad::Body& body) const { return {transaction_, id_, peer_id_, body}; }

  const CommId id_;
  const wire::Route route_;
  const std::unique_ptr<MadSender> sender_;
  Client* client_ = nullptr;
  std::optional<RingId> ring_;  // Known from the peer's first message on.
  std::optional<Mad> last_;
  std::optional<RetryPolicy> retry_;  // Empty while resting.
  Time deadline_ = never;
  Time first_refused_ = never;
};

}  // namespace verbena::cm
