#pragma once

#include <optional>

#include "transport/connection.hpp"
#include "transport/rc/completer.hpp"
#include "transport/rc/completion_delay.hpp"
#include "transport/rc/rc_responder.hpp"
#include "transport/rc/requester.hpp"

namespace verbena {

// The requester, completer and responder of an RC or XRC QP, and the order in which they run.
class ReliableTasks {
 public:
  ReliableTasks(Connection& connection, const ibv_qp_attr& attr)
      : connection_{connection}, responder_{connection, attr} {}

  // Makes the room that `attr` calls for. It is the last step of a modify that can fail.
  void prepare_for(const ibv_qp_attr& attr);
  void start_sending();
  void on_packet(const wire::Packet& packet, const wire::Route& route);
  void on_receipt(wire::Psn psn);
  void on_post();
  Pause run();
  // Completes a WRITE whose completion is being delayed.
  void end_delay();
  // For a QP that is in ERR or about to go.
  void stop();

  bool awaits_flush() const { return responder_.awaits_flush(); }
  void on_flushed() { responder_.on_flushed(); }

  bool has_request_under_way() const { return sender_ && sender_->requester.is_under_way(); }
  // When to run even if nothing happens.
  Time deadline() const;
  // Replaces the first PSNs in `attr` with the current ones.
  void report_psns(ibv_qp_attr& attr) const;

 private:
  struct Sender {
    Sender(Connection& connection, AwaitedReplies& awaited)
        : requester{connection, awaited}, completer{connection, requester} {}
    Requester requester;
    Completer completer;
  };

  bool is_live() const { return connection_.qp.state() != IBV_QPS_ERR; }
  [[gnu::noinline]] void on_congestion_mark(const wire::Packet& packet);
  void on_response(const wire::Packet& packet);
  bool ends_a_lone_write(const wire::Packet& packet) const;
  Pause run_sender();

  Connection& connection_;
  Responder responder_;
  AwaitedReplies awaited_replies_{0};
  std::optional<Sender> sender_;
  CompletionDelay delay_;
  Time next_cnp_ = Time::min();
};

}  // namespace verbena
