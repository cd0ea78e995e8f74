#pragma once

#include <bitset>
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

// The CM timeouts, which apply to both us and the peer. A message must be answered within 1.07 s,
// so with 15 retries a silent peer times out after 17 s. If the program is slow to answer, we send
// an MRA, which extends the timeout of each try to 69 s.
inline constexpr wire::TimeCode response_timeout{18};
inline constexpr std::uint8_t max_retries = 15;
inline constexpr wire::TimeCode service_timeout{24};

// How long a request to a port with no listener is retried. Programs such as perftest and qperf
// tell their peer to connect just before they start to listen. A hardware adapter is slow enough to
// hide that race, but verbena is not.
inline constexpr Duration listener_wait = 500ms;

// Identifies the shared-memory ring on which a local peer's messages arrive. The ring closes when
// that peer dies. Messages from the network have the value `network`.
enum class RingId : std::uint32_t { network = 0 };

// Where a received message came from.
struct Origin {
  wire::Route route;
  RingId ring = RingId::network;
};

// Sends MADs to one peer. This is the CM's only interface to a link. Messages may be lost.
class MadSender {
 public:
  virtual ~MadSender() = default;
  virtual void send(const Mad& mad) = 0;
  // True if the peer is known to be alive but has yet to read what was sent.
  virtual bool is_waiting_for_peer() = 0;
};

// What an exchange reports to its Client.
struct Event {
  enum class Kind : std::uint8_t {
    replied,  // A REP has arrived, or a SIDR_REP with any status.
    established,
    rejected,
    unreachable,
    disconnected,
    time_wait_over,
  };

  Kind kind{};
  const Mad::Body* message = nullptr;  // For `replied` and `rejected`.
  int error = 0;                       // An errno that says why no answer came.
};

// Receives an exchange's events on behalf of the program. `on_event` must not call back into the
// CM.
class Client {
 public:
  virtual ~Client() = default;
  virtual void on_event(const Event& event) = 0;
};

// The reason that an ICMP error gives for a message that could not be delivered.
enum class IcmpError : std::uint8_t { nobody_listens, host_unreachable };

// The base of Connection and Lookup: a sequence of CM messages with one peer, and the timer that
// retransmits the last message. An exchange outlives its client for as long as the peer may still
// need an answer.
class Exchange {
 public:
  // Our communication ID, the route to the peer, and the sender for that route.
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
  // Tells the peer that this end is closing, with the message that the current state requires.
  virtual void notify_peer_of_close(Time now) = 0;
  // Detaches the client, which gets no more events, and tells the peer that this end is closing.
  void abandon(Time now);

  // Whether the message comes from this exchange's peer.
  bool accepts(const Mad& mad, const Origin& origin) const;
  // Whether a message of this type has come before.
  bool has_received(const Mad& mad) const { return received_[mad.body.index()]; }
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
  // Called when the message that is being retransmitted will get no answer. `error` is an errno,
  // and ECONNREFUSED means that nothing listens at the peer's address.
  virtual void on_no_answer(int error, Time now) = 0;
  virtual void on_linger_over() = 0;

  void send(const Mad::Body& body) { sender_->send(envelope(body)); }
  // Sends a message and saves it, so that `answer_again` can resend it if the peer retransmits.
  void answer(const Mad::Body& body);
  void answer_again();
  // Sends a message, and retransmits it until it is answered or the retries are used up.
  void ask(const Mad::Body& body, RetryPolicy retry, Time now);
  void wait_longer(Duration timeout, Time now);
  // Schedules an early retransmission of a request that has found no listener. Returns false once
  // `listener_wait` has passed since the first refusal.
  bool ask_again_soon(Time now);
  void stop_timer() { deadline_ = never; }
  // Keeps the exchange for `duration` to answer late messages, and then calls `on_linger_over`.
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
  std::optional<RingId> ring_;  // Empty until the peer's first message arrives.
  std::bitset<std::variant_size_v<Mad::Body>> received_;
  std::optional<Mad> last_;
  std::optional<RetryPolicy> retry_;  // Empty while the exchange lingers.
  Time deadline_ = never;
  Time first_refused_ = never;
};

}  // namespace verbena::cm
