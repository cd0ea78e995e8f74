#include "transport/requester.hpp"

#include <algorithm>
#include <bit>

#include "transport/work_request.hpp"

namespace verbena {

using wire::Operation;

Requester::Requester(Connection& connection)
    : connection_{connection},
      window_{connection.path->window(connection.mtu())},
      cursor_{connection.qp.sq().head()},
      unstarted_{cursor_},
      oldest_psn_{connection.qp.attr().sq_psn},
      next_psn_{oldest_psn_},
      fresh_psn_{oldest_psn_} {}

Pause Requester::run() {
  if (is_resting() && connection_.world.now < resume_at_) return Pause::idle;
  resume_at_ = never;

  SendQueue& sq = connection_.qp.sq();
  for (std::uint32_t turn = 0; cursor_ != sq.tail();) {
    SendWqe& wqe = sq[cursor_];
    if (cursor_ == unstarted_) {
      if (!may_start(wqe)) return Pause::idle;
      start(wqe);
      continue;
    }
    const std::uint32_t in_flight = next_psn_.since(oldest_psn_);
    if (in_flight >= window_.size() || !may_issue(wqe)) return Pause::idle;
    if (turn >= turn_length) return Pause::yielded;

    const bool has_data = wqe.operation != Operation::read && !is_atomic(wqe.operation);
    const auto [used, fault] =
        has_data ? send_data(wqe, window_.size() - in_flight) : send_read_or_atomic(wqe);
    wqe.fault = fault;
    if (used == 0) return fault == Fault::none ? Pause::blocked : Pause::idle;

    // State advances only here, after the link has taken the packets.
    turn += used;
    next_psn_ += used;
    if (in_flight + used > fresh_psn_.since(oldest_psn_)) fresh_psn_ = next_psn_;
    if (next_psn_ == wqe.end_psn()) ++cursor_;
  }
  return Pause::idle;
}

void Requester::slide_window(wire::Psn psn) {
  // During a retry, an answer to the first attempt can overtake the cursor.
  const bool overtaken = psn.since(oldest_psn_) > next_psn_.since(oldest_psn_);
  window_.on_acknowledged(psn.since(oldest_psn_));
  oldest_psn_ = psn;
  if (overtaken) rewind();
}

void Requester::rewind() {
  cursor_ = connection_.qp.sq().head();
  next_psn_ = oldest_psn_;
}

// A window must not change under the requests before it, which may yet have to be sent again.
bool Requester::may_start(const SendWqe& wqe) const {
  return connection_.qp.state() == IBV_QPS_RTS && !(wqe.is_local() && is_under_way());
}

void Requester::start(SendWqe& wqe) {
  if (wqe.is_local()) return run_local_request(wqe);
  wqe.first_psn = next_psn_;
  wqe.packets = packet_count(wqe.length, connection_.mtu());
  wqe.reads_before = reads_started_;
  if (needs_reply(wqe.operation)) {
    ++reads_started_;
    if (connection_.qp.attr().max_rd_atomic == 0) wqe.fault = Fault::reads_disabled;
  }
  ++unstarted_;
}

void Requester::run_local_request(const SendWqe& wqe) {
  cursor_ = ++unstarted_;
  if (run_local(connection_, wqe))
    connection_.qp.complete_send();
  else
    connection_.qp.fail_send(Fault::bad_window_request);
}

// A failed WQE stops the queue. The completer reports it once those before it have completed.
bool Requester::may_issue(const SendWqe& wqe) const {
  const std::uint32_t reads_ahead = wqe.reads_before - reads_finished_;
  if (wqe.fault != Fault::none || (wqe.fenced && reads_ahead != 0)) return false;
  return !needs_reply(wqe.operation) || reads_ahead < connection_.qp.attr().max_rd_atomic;
}

Progress Requester::send_data(const SendWqe& wqe, std::uint32_t most) {
  Message message = message_of(connection_, wqe);
  message.headers.bth.ack_request = true;
  // Often enough that the window reopens before it has closed.
  message.ack_interval = std::bit_floor(std::max(window_.size() / 4, 1U));

  ScatterList data{connection_.world};
  if (!find_data(connection_.qp, cursor_, data)) return {.fault = Fault::bad_send_buffer};
  return send_burst(connection_, *connection_.path, message, data, next_psn_.since(wqe.first_psn),
                    most);
}

Progress Requester::send_read_or_atomic(const SendWqe& wqe) {
  // Checked now as well as on arrival, so that an atomic does not act if its result has no place.
  Qp& qp = connection_.qp;
  ScatterList result{connection_.world};
  if (!result.add_local(qp.accessor().protection, qp.sq().sges(cursor_), IBV_ACCESS_LOCAL_WRITE))
    return {.fault = Fault::bad_send_buffer};

  // A READ that is retried asks only for what is still missing.
  const std::uint32_t received = next_psn_.since(wqe.first_psn);
  const std::uint32_t offset = received * connection_.mtu();
  wire::Headers headers{
      .bth = connection_.bth(wqe.operation, next_psn_),
      .srq = wqe.srq,
      .reth = {wqe.remote().address + offset, wqe.remote().rkey, wqe.length - offset},
      .atomic = wqe.remote(),
  };
  headers.bth.ack_request = true;
  return {send_headers(connection_, headers) ? wqe.packets - received : 0};
}

}  // namespace verbena
