#include "cm/connection.hpp"

#include "base/error.hpp"

namespace verbena::cm {

using wire::RejectReason;
using wire::Subject;

Connection::Connection(Parties parties, const wire::Req& req, Time now)
    : Exchange{std::move(parties), 0},
      req_{req},
      is_active_{true},
      ours_{req.qp},
      state_{State::req_sent} {
  transaction_ = static_cast<std::uint64_t>(id());
  ask(req, {duration_of(req.remote_response_timeout), req.max_retries}, now);
}

Connection::Connection(Parties parties, const Mad& request)
    : Exchange{std::move(parties), request.transaction},
      req_{std::get<wire::Req>(request.body)},
      is_active_{false},
      theirs_{req_.qp},
      state_{State::req_received} {}

void Connection::accept(const wire::Rep& rep, Time now) {
  require(state_ == State::req_received, "no request waits for an answer");
  ours_ = rep.qp;
  state_ = State::rep_sent;
  ask(rep, {duration_of(req_.local_response_timeout), req_.max_retries}, now);
}

void Connection::reject(wire::Rej rej, Time now) {
  require(is_opening(), "the connection can no longer be rejected");
  rej.subject = Subject::other;
  if (state_ == State::req_received) rej.subject = Subject::req;
  if (state_ == State::rep_received) rej.subject = Subject::rep;
  answer(rej);
  has_rejected_ = true;
  enter_time_wait(now);
}

void Connection::establish() {
  require(state_ == State::rep_received, "no reply waits for an answer");
  state_ = State::established;
  send(wire::Rtu{});
}

void Connection::on_first_packet() {
  require(state_ != State::established, "the connection is established already", EISCONN);
  require(state_ == State::rep_sent, "no reply has been sent");
  on({}, wire::Rtu{}, {});
}

// As in Linux, this does nothing if the connection is not yet established, or is already closed.
void Connection::disconnect(Time now) {
  if (state_ == State::established) {
    state_ = State::dreq_sent;
    ask(wire::Dreq{theirs_->qpn}, {}, now);
  } else if (state_ == State::dreq_received) {
    send(wire::Drep{});
    enter_time_wait(now);
  }
}

void Connection::notify_peer_of_close(Time now) {
  if (state_ == State::req_sent)
    reject({.reason = RejectReason::timeout, .ca_guid = ours_->ca_guid}, now);
  else if (is_opening())
    reject({.reason = RejectReason::consumer}, now);
  else
    disconnect(now);
}

// With the kernel's CM, a process that dies has its connections rejected or disconnected for it.
// The client gets the same event here as it would get then.
void Connection::on_peer_gone(Time now) {
  const Mad::Body rej = wire::Rej{.reason = RejectReason::consumer};
  if (is_opening())
    fail({Event::Kind::rejected, &rej}, now);
  else if (state_ <= State::dreq_sent)
    end(0, now);
}

void Connection::on_no_answer(int error, Time now) {
  const wire::Rej rej{.reason = RejectReason::invalid_service_id};
  if (error == ECONNREFUSED && state_ == State::req_sent)
    on({.body = rej}, rej, now);
  else if (error == ECONNREFUSED)
    on_peer_gone(now);
  else if (is_opening())
    fail({.kind = Event::Kind::unreachable, .error = error}, now);
  else
    end(error, now);
}

void Connection::on_linger_over() {
  state_ = State::closed;
  if (was_disconnected_) report({Event::Kind::time_wait_over});
}

void Connection::on_message(const Mad& mad, Time now) {
  std::visit([&](const auto& body) { on(mad, body, now); }, mad.body);
}

// The first REQ is the one that created this passive end. A later REQ is a retransmission, which
// means that our answer is late or was lost.
void Connection::on(const Mad& mad, const wire::Req& /*req*/, Time /*now*/) {
  if (peer_id_ == CommId::none)
    peer_id_ = mad.sender;
  else if (state_ == State::req_received)
    send(wire::Mra{Subject::req, service_timeout});
  else if (state_ == State::rep_sent || has_rejected_)
    answer_again();
  else if (state_ >= State::time_wait)
    send(wire::Rej{Subject::req, RejectReason::stale_connection});
}

void Connection::on(const Mad& /*mad*/, const wire::Mra& mra, Time now) {
  if ((state_ == State::req_sent && mra.subject == Subject::req) ||
      (state_ == State::rep_sent && mra.subject == Subject::rep))
    wait_longer(duration_of(mra.service_timeout), now);
}

void Connection::on(const Mad& mad, const wire::Rej& rej, Time now) {
  if (state_ == State::req_sent && rej.reason == RejectReason::invalid_service_id &&
      ask_again_soon(now))
    return;
  if (is_opening())
    fail({Event::Kind::rejected, &mad.body}, now);
  else if (state_ <= State::dreq_sent)
    end(0, now);
}

void Connection::on(const Mad& mad, const wire::Rep& rep, Time /*now*/) {
  if (peer_id_ == CommId::none) peer_id_ = mad.sender;
  if (state_ == State::req_sent) {
    stop_timer();
    theirs_ = rep.qp;
    state_ = State::rep_received;
    report({Event::Kind::replied, &mad.body});
  } else if (state_ == State::rep_received) {
    send(wire::Mra{Subject::rep, service_timeout});
  } else if (state_ == State::established) {
    send(wire::Rtu{});
  } else if (state_ >= State::time_wait) {
    send(wire::Rej{Subject::rep, has_rejected_ ? RejectReason::consumer : RejectReason::timeout});
  }
}

void Connection::on(const Mad& /*mad*/, const wire::Rtu& /*rtu*/, Time /*now*/) {
  if (state_ != State::rep_sent) return;
  stop_timer();
  state_ = State::established;
  report({Event::Kind::established});
}

void Connection::on(const Mad& mad, const wire::Dreq& dreq, Time now) {
  if (!ours_ || !theirs_ || dreq.remote_qpn != ours_->qpn) return;
  transaction_ = mad.transaction;
  // If both ends have sent a DREQ, neither needs to wait for the DREP.
  if (state_ == State::dreq_sent) end(0, now);
  if (state_ >= State::time_wait) return send(wire::Drep{});
  if (state_ == State::dreq_received) return;

  // A DREQ implies that the peer has sent its RTU, even if the RTU has not arrived.
  on(mad, wire::Rtu{}, now);
  state_ = State::dreq_received;
  was_disconnected_ = true;
  report({Event::Kind::disconnected});
}

void Connection::on(const Mad& /*mad*/, const wire::Drep& /*drep*/, Time now) {
  if (state_ == State::dreq_sent) end(0, now);
}

void Connection::fail(const Event& event, Time now) {
  enter_time_wait(now);
  report(event);
}

void Connection::end(int error, Time now) {
  was_disconnected_ = true;
  fail({.kind = Event::Kind::disconnected, .error = error}, now);
}

void Connection::enter_time_wait(Time now) {
  state_ = State::time_wait;
  linger(time_wait, now);
}

}  // namespace verbena::cm
