#pragma once

#include "cm/exchange.hpp"

namespace verbena::cm {

// One end of a connection between two QPs.
//
//   active:   req_sent ──REP──► rep_received ──establish──┐
//                                                         ├─► established
//   passive:  req_received ──accept──► rep_sent ──RTU─────┘        │
//                                                     disconnect ┌─┴─┐ DREQ
//                                                        dreq_sent   dreq_received
//                                                           DREP └─┬─┘ disconnect
//                                                              time_wait ──► closed
class Connection final : public Exchange {
 public:
  enum class State : std::uint8_t {
    req_sent,
    rep_received,
    req_received,
    rep_sent,
    established,
    dreq_sent,
    dreq_received,
    time_wait,
    closed,
  };

  // Long enough for a peer to repeat its last message, and for old packets to leave the network.
  static constexpr Duration time_wait = 2 * duration_of(response_timeout);

  // Creates the active end, and sends the REQ.
  Connection(Parties parties, const wire::Req& req, Time now);
  // Creates the passive end. The caller must next pass the same REQ to `receive`.
  Connection(Parties parties, const Mad& request);

  State state() const { return state_; }
  const wire::Req& request() const { return req_; }
  bool is_active() const { return is_active_; }
  // On the passive end, `our_qp` is empty until the REP has been sent.
  const std::optional<wire::QpOffer>& our_qp() const { return ours_; }
  const std::optional<wire::QpOffer>& peer_qp() const { return theirs_; }

  // The operations that the client calls. All but `disconnect` throw a Refusal in a state that does
  // not allow them.
  void accept(const wire::Rep& rep, Time now);
  void reject(wire::Rej rej, Time now);
  void establish();
  // Reports that the QP has received a packet, which establishes the connection as an RTU would.
  void on_first_packet();
  void disconnect(Time now);

  void notify_peer_of_close(Time now) override;
  void on_peer_gone(Time now) override;

 private:
  void on_message(const Mad& mad, Time now) override;
  void on_no_answer(int error, Time now) override;
  void on_linger_over() override;

  void on(const Mad& mad, const wire::Req& req, Time now);
  void on(const Mad& mad, const wire::Mra& mra, Time now);
  void on(const Mad& mad, const wire::Rej& rej, Time now);
  void on(const Mad& mad, const wire::Rep& rep, Time now);
  void on(const Mad& mad, const wire::Rtu& rtu, Time now);
  void on(const Mad& mad, const wire::Dreq& dreq, Time now);
  void on(const Mad& mad, const wire::Drep& drep, Time now);
  void on(const Mad& /*mad*/, const auto& /*sidr*/, Time /*now*/) {}

  bool is_opening() const { return state_ < State::established; }
  void fail(const Event& event, Time now);
  void enter_time_wait(Time now);
  void end(int error, Time now);

  const wire::Req req_;
  const bool is_active_;
  std::optional<wire::QpOffer> ours_;
  std::optional<wire::QpOffer> theirs_;
  State state_;
  bool has_rejected_ = false;
  bool was_disconnected_ = false;
};

}  // namespace verbena::cm
