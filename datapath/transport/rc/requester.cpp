#include "transport/rc/requester.hpp"

#include <algorithm>
#include <bit>

#include "transport/rc/reorder_buffer.hpp"
#include "transport/rc/short_messages.hpp"
#include "transport/work_request.hpp"

namespace verbena {

using wire::Operation;

Requester::Requester(Connection& connection, AwaitedReplies& awaited)
    : connection_{connection},
      awaited_{awaited},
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
    on_sent(wqe, used);
  }
  return Pause::idle;
}

void Requester::on_sent(const SendWqe& wqe, std::uint32_t psns) {
  if (needs_reply(wqe.operation) && next_psn_ == fresh_psn_) awaited_.push(next_psn_ + psns);
  advance(psns);
  if (next_psn_ == wqe.end_psn()) ++cursor_;
}

// A retry has a timer running, and so does not wait for its first packets.
bool Requester::must_let_others_send() const {
  const bool begins_a_retry = in_flight() == 0 && fresh_psn_ != oldest_psn_;
  return share_.total(connection_.world.now) >= window_.limit() && !begins_a_retry;
}

// One QP alone never fills the shared window.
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
  if (!awaited_.empty() && awaited_.front() == psn) awaited_.pop();
  oldest_psn_ = psn;
  overtaken ? rewind() : update_share();
}

void Requester::rewind() {
  cursor_ = connection_.qp.sq().head();
  next_psn_ = oldest_psn_;
  update_share();
  round_trip_.on_resending();
}

std::optional<wire::Psn> Requester::ask_again(wire::Psn limit) {
  const wire::Psn end =
      oldest_psn_ + std::min(limit.since(oldest_psn_), awaited_.front().since(oldest_psn_));
  if (in_flight() == 0 || !resend_request_for(oldest_psn_, end)) return std::nullopt;
  return end;
}

// Of data, the oldest packet makes up for a lost ACK or NAK, and the newest shows the responder any
// gap before it. Of a response, all the rest is asked for: once kernel rxe has replayed a READ from
// some offset, it ignores requests for anything before that.
void Requester::probe() {
  SendQueue& sq = connection_.qp.sq();
  if (needs_reply(sq.front().operation)) {
    resend_request_for(oldest_psn_, awaited_.front());
  } else if (resend_oldest() && in_flight() > 1) {
    const bool is_begun = cursor_ != unstarted_ && sq[cursor_].first_psn != next_psn_;
    resend(is_begun ? cursor_ : cursor_ - 1, next_psn_ - 1);
  }
}

bool Requester::resend_request_for(wire::Psn from, wire::Psn end) {
  round_trip_.on_resending();
  if (request_reply(connection_.qp.sq().head(), from, end.since(from)).packets == 0) return false;
  connection_.count(&Count::retransmitted_pkts);
  return true;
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
  if (needs_reply(wqe.operation) && connection_.qp.attr().max_rd_atomic == 0)
    wqe.fault = Fault::reads_disabled;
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
  const bool is_fresh = next_psn_ == fresh_psn_;
  if (wqe.fault != Fault::none) return false;
  if (wqe.fenced && is_fresh && next_psn_ == wqe.first_psn && !awaited_.empty()) return false;
  if (!needs_reply(wqe.operation)) return true;
  if (is_fresh && awaited_.size() >= connection_.qp.attr().max_rd_atomic) return false;
  return in_flight() == 0 || in_flight() + next_reply_length(wqe) <= read_window() ||
         !paces_reads();
}

// Otherwise the link holds the responder up by itself.
bool Requester::paces_reads() const {
  return connection_.path->can_be_overrun() || connection_.path->may_lose();
}

// Responses behind a gap are kept only within the reach of the reorder buffer.
std::uint32_t Requester::read_window() const {
  return std::min(window_.size(), ReorderBuffer::reach);
}

// With up to four requests in a window, the next is under way before the last has been answered.
std::uint32_t Requester::next_reply_length(const SendWqe& wqe) const {
  if (wqe.packets == 1) return 1;
  if (next_psn_ != fresh_psn_) {
    auto index = awaited_.head();
    while (awaited_[index].since(oldest_psn_) <= in_flight()) ++index;
    return awaited_[index].since(next_psn_);
  }
  const std::uint32_t rest = wqe.end_psn().since(next_psn_);
  if (!paces_reads()) return rest;
  const auto requests = std::min<std::uint32_t>(connection_.qp.attr().max_rd_atomic, 4);
  return std::clamp(read_window() / requests, 1U, rest);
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
  if (needs_reply(wqe.operation)) return request_reply(cursor_, next_psn_, next_reply_length(wqe));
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

Progress Requester::request_reply(SendQueue::Index index, wire::Psn from, std::uint32_t packets) {
  Qp& qp = connection_.qp;
  const SendWqe& wqe = qp.sq()[index];
  if (wqe.operation == Operation::atomic_write) return send_data(index, from, 1, 1);

  // Checked now as well as on arrival, so that an atomic does not act if its result has no place.
  ScatterList result{connection_.world};
  if (!result.add_local(qp.accessor().protection, qp.sq().sges(index), IBV_ACCESS_LOCAL_WRITE))
    return {.fault = Fault::bad_send_buffer};

  const std::uint32_t offset = from.since(wqe.first_psn) * connection_.mtu();
  const std::uint32_t length = std::min(packets * connection_.mtu(), wqe.length - offset);
  wire::Headers headers{
      .bth = connection_.bth(wqe.operation, from),
      .srq = wqe.srq,
      .reth = {wqe.remote().address + offset, wqe.remote().rkey, length},
      .atomic = wqe.remote(),
  };
  headers.bth.ack_request = true;
  return {send_headers(connection_, headers) ? packets : 0};
}

}  // namespace verbena
