#include "transport/requester.hpp"

#include <algorithm>
#include <bit>

#include "transport/short_messages.hpp"
#include "transport/work_request.hpp"

namespace verbena {

using wire::Operation;

Requester::Requester(Connection& connection)
    : connection_{connection},
      window_{connection.path->window(connection.mtu())},
      share_{connection.shared_window},
      cursor_{connection.qp.sq().head()},
      unstarted_{cursor_},
      oldest_psn_{connection.qp.attr().sq_psn},
      next_psn_{oldest_psn_},
      fresh_psn_{oldest_psn_} {}

[[gnu::flatten]] Pause Requester::run() {
  waits_its_turn_ = false;
  if (is_resting() && connection_.world.now < resume_at_) return Pause::idle;
  resume_at_ = never;

  SendQueue& sq = connection_.qp.sq();
  for (std::uint32_t turn = 0; cursor_ != sq.tail();) {
    SendWqe& wqe = sq[cursor_];
    if (cursor_ == unstarted_) {
      if (!may_start(wqe)) return Pause::idle;
      start(wqe, next_psn_);
      continue;
    }
    if (in_flight() >= window_.size() || !may_issue(wqe)) return Pause::idle;
    if (turn >= turn_length) return Pause::yielded;
    if (turn == 0 && must_let_others_send()) {
      waits_its_turn_ = fresh_psn_ == oldest_psn_;
      return Pause::blocked;
    }

    if (const std::uint32_t sent = send_short_ones(turn_length - turn)) {
      turn += sent;
      continue;
    }
    const auto [used, fault] = send_next(wqe);
    wqe.fault = fault;
    if (used == 0) return fault == Fault::none ? Pause::blocked : Pause::idle;

    // State advances only here, after the link has taken the packets.
    turn += used;
    advance(used);
    if (next_psn_ == wqe.end_psn()) ++cursor_;
  }
  return Pause::idle;
}

// A retry has a timer running, and so does not wait for its first packets.
bool Requester::must_let_others_send() const {
  const bool begins_a_retry = in_flight() == 0 && fresh_psn_ != oldest_psn_;
  return share_.total(connection_.world.now) >= window_.limit() && !begins_a_retry;
}

// One QP alone never fills the shared window, however long its READ.
void Requester::update_share() {
  share_.set(std::min(in_flight(), window_.limit() / 2), connection_.world.now);
}

void Requester::advance(std::uint32_t psns) {
  if (next_psn_ == fresh_psn_) round_trip_.on_first_sending(next_psn_, connection_.world.now);
  if (next_psn_ != fresh_psn_) [[unlikely]] {
    const bool is_one_packet = needs_reply(connection_.qp.sq()[cursor_].operation);
    connection_.count(&Count::retransmitted_pkts,
                      is_one_packet ? 1 : std::min(psns, fresh_psn_.since(next_psn_)));
  }
  next_psn_ += psns;
  if (in_flight() > fresh_psn_.since(oldest_psn_)) fresh_psn_ = next_psn_;
  update_share();
}

void Requester::slide_window(wire::Psn psn) {
  // During a retry, an answer to the first attempt can overtake the cursor.
  const bool overtaken = psn.since(oldest_psn_) > in_flight();
  window_.on_acknowledged(psn.since(oldest_psn_));
  round_trip_.on_acknowledged(oldest_psn_, psn, connection_.world.now);
  oldest_psn_ = psn;
  overtaken ? rewind() : update_share();
}

void Requester::rewind() {
  cursor_ = connection_.qp.sq().head();
  next_psn_ = oldest_psn_;
  update_share();
  round_trip_.on_resending();
}

bool Requester::resend_newest() {
  if (in_flight() < 2) return false;
  const bool is_begun =
      cursor_ != unstarted_ && connection_.qp.sq()[cursor_].first_psn != next_psn_;
  return resend(is_begun ? cursor_ : cursor_ - 1, next_psn_ - 1);
}

bool Requester::resend(SendQueue::Index index, wire::Psn psn) {
  round_trip_.on_resending();
  if (needs_reply(connection_.qp.sq()[index].operation) || send_data(index, psn, 1, 1).packets == 0)
    return false;
  connection_.count(&Count::retransmitted_pkts);
  return true;
}

// A window must not change under the requests before it, which may yet have to be sent again.
bool Requester::may_start(const SendWqe& wqe) const {
  return connection_.qp.state() == IBV_QPS_RTS && !(wqe.is_local() && is_under_way());
}

void Requester::start(SendWqe& wqe, wire::Psn psn) {
  if (wqe.is_local()) [[unlikely]]
    return run_local_request(wqe);
  wqe.first_psn = psn;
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
    connection_.fail_send(Fault::bad_window_request);
}

// A failed WQE stops the queue. The completer reports it once those before it have completed.
bool Requester::may_issue(const SendWqe& wqe) const {
  const std::uint32_t reads_ahead = wqe.reads_before - reads_finished_;
  if (wqe.fault != Fault::none || (wqe.fenced && reads_ahead != 0)) return false;
  return !needs_reply(wqe.operation) || reads_ahead < connection_.qp.attr().max_rd_atomic;
}

// The request at the cursor has been started, and those that join its burst start as they leave.
std::uint32_t Requester::send_short_ones(std::uint32_t most) {
  SendQueue& sq = connection_.qp.sq();
  if (sq[cursor_].packets != 1 || next_psn_ != fresh_psn_ || connection_.qp.state() != IBV_QPS_RTS)
    return 0;
  most = std::min({most, sq.tail() - cursor_, window_.size() - in_flight()});
  const std::uint32_t sent = send_short_messages(connection_, cursor_, most, next_psn_);
  if (sent == 0) return 0;
  for (std::uint32_t i = 1; i < sent; ++i) start(sq[cursor_ + i], next_psn_ + i);
  advance(sent);
  cursor_ += sent;
  return sent;
}

[[gnu::flatten]] Progress Requester::send_next(const SendWqe& wqe) {
  if (wqe.operation == Operation::read || is_atomic(wqe.operation)) return send_read_or_atomic(wqe);
  // Often enough that the window reopens before it has closed.
  const std::uint32_t ack_interval = std::bit_floor(std::max(window_.size() / 4, 1U));
  return send_data(cursor_, next_psn_, window_.size() - in_flight(), ack_interval);
}

Progress Requester::send_data(SendQueue::Index index, wire::Psn from, std::uint32_t most,
                              std::uint32_t ack_interval) {
  const SendWqe& wqe = connection_.qp.sq()[index];
  Message message = message_of(connection_, wqe);
  message.headers.bth.ack_request = true;
  message.ack_interval = ack_interval;

  ScatterList data{connection_.world};
  if (!find_data(connection_.qp, index, data)) return {.fault = Fault::bad_send_buffer};
  return send_burst(connection_, *connection_.path, message, data, from.since(wqe.first_psn), most);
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
