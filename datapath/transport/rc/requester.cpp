#include "transport/rc/requester.hpp"

#include <algorithm>
#include <bit>

#include "transport/changed_buffers.hpp"
#include "transport/rc/reorder_buffer.hpp"
#include "transport/rc/short_messages.hpp"
#include "transport/state_machine.hpp"

namespace verbena {

using wire::Operation;

Requester::Requester(QpTasks& tasks, AwaitedReplies& awaited,
                     std::shared_ptr<SharedWindow> shared_window)
    : tasks_{tasks},
      awaited_{awaited},
      turn_length_{tasks.turn_length()},
      window_{tasks.path->window(tasks.mtu())},
      share_{std::move(shared_window)},
      cursor_{tasks.qp.sq().head()},
      unstarted_{cursor_},
      oldest_psn_{tasks.qp.attr().sq_psn},
      next_psn_{oldest_psn_},
      fresh_psn_{oldest_psn_} {}

[[gnu::flatten]] TaskResult Requester::run() {
  awaits_shared_window_ = false;
  if (is_backing_off() && tasks_.context.now < resume_at_) return TaskResult::idle;
  resume_at_ = never;

  Turn turn;
  while (cursor_ != tasks_.qp.sq().tail() && !turn.result) run_states(turn);
  return turn.result.value_or(TaskResult::idle);
}

void Requester::run_states(Turn& turn) {
  SendWqe& wqe = tasks_.qp.sq()[cursor_];
  begin_trace(tasks_, next_psn_, wqe);
  StateMachine pass{State::next_wqe, tasks_.trace};
  if (pass.enters(State::next_wqe)) pass.go(next_wqe());
  if (pass.enters(State::start_wqe)) pass.go(start_wqe(wqe, turn));
  if (pass.enters(State::local_op)) pass.go(local_op(wqe));
  if (pass.enters(State::check_order)) pass.go(check_order(wqe, turn));
  if (pass.enters(State::check_window)) pass.go(check_window(wqe, turn));
  if (pass.enters(State::send_short)) pass.go(send_short(turn));
  if (pass.enters(State::send_packets)) pass.go(send_packets(wqe, turn));
  if (pass.enters(State::update_state)) pass.go(update_state(turn));
}

// A WQE that is partly sent, or is being retransmitted, has its PSNs already.
RequesterState Requester::next_wqe() const {
  return cursor_ == unstarted_ ? State::start_wqe : State::check_order;
}

// No new request starts in SQD. A memory window must not change until the requests before it have
// completed, since they may yet be retransmitted.
RequesterState Requester::start_wqe(SendWqe& wqe, Turn& turn) {
  if (tasks_.qp.state() != IBV_QPS_RTS) return turn.end(TaskResult::idle);
  if (wqe.is_local()) [[unlikely]]
    return has_outstanding_request() ? turn.end(TaskResult::idle) : State::local_op;
  assign_psns(wqe, next_psn_);
  return State::check_order;
}

RequesterState Requester::local_op(const SendWqe& wqe) {
  cursor_ = ++unstarted_;
  run_local(tasks_, wqe);
  return State::done;
}

// A failed WQE stops the queue. The completer reports it once those before it have completed.
RequesterState Requester::check_order(const SendWqe& wqe, Turn& turn) const {
  const bool is_fresh = next_psn_ == fresh_psn_;
  const bool awaits_fence =
      wqe.fenced && is_fresh && next_psn_ == wqe.first_psn && !awaited_.empty();
  const bool awaits_resource =
      needs_reply(wqe.operation) && is_fresh && awaited_.size() >= tasks_.qp.attr().max_rd_atomic;
  if (wqe.error != TransportError::none || awaits_fence || awaits_resource) [[unlikely]]
    return turn.end(TaskResult::idle);
  return State::check_window;
}

RequesterState Requester::check_window(const SendWqe& wqe, Turn& turn) {
  if (!has_window_for(wqe)) return turn.end(TaskResult::idle);
  if (turn.packets >= turn_length_) return turn.end(TaskResult::yielded);
  if (turn.packets == 0 && must_let_others_send()) {
    awaits_shared_window_ = fresh_psn_ == oldest_psn_;
    return turn.end(TaskResult::blocked);
  }
  const bool may_be_short =
      wqe.packets == 1 && next_psn_ == fresh_psn_ && tasks_.qp.state() == IBV_QPS_RTS;
  return may_be_short ? State::send_short : State::send_packets;
}

// The short requests behind this one join its burst. They skip the earlier states, as none of them
// has a fence or needs a reply, and the burst is cut to fit the window.
RequesterState Requester::send_short(Turn& turn) {
  SendQueue& sq = tasks_.qp.sq();
  const std::uint32_t most =
      std::min({turn_length_ - turn.packets, sq.tail() - cursor_, window_.size() - in_flight()});
  const std::uint32_t sent = send_short_messages(tasks_, cursor_, most, next_psn_);
  if (sent == 0) return State::send_packets;
  for (std::uint32_t i = 1; i < sent; ++i) assign_psns(sq[cursor_ + i], next_psn_ + i);
  turn.last_psns = turn.last_wqes = sent;
  return State::update_state;
}

RequesterState Requester::send_packets(SendWqe& wqe, Turn& turn) {
  look_for_change(tasks_, cursor_, wqe.end_psn().since(next_psn_));
  const auto [psns, error] = send_next(wqe);
  wqe.error = error;
  if (psns == 0)
    return turn.end(error == TransportError::none ? TaskResult::blocked : TaskResult::idle);
  if (needs_reply(wqe.operation) && next_psn_ == fresh_psn_) awaited_.push(next_psn_ + psns);
  turn.last_psns = psns;
  turn.last_wqes = next_psn_ + psns == wqe.end_psn() ? 1 : 0;
  return State::update_state;
}

// The PSN moves only after the link has taken the packets, so there is never anything to roll back.
RequesterState Requester::update_state(Turn& turn) {
  const std::uint32_t psns = turn.last_psns;
  tasks_.note("up to PSN {:#08x}", (next_psn_ + (psns - 1)).value());
  if (next_psn_ == fresh_psn_) {
    round_trip_.on_first_sending(next_psn_, tasks_.context.now);
  } else {
    const bool is_one_packet = needs_reply(tasks_.qp.sq()[cursor_].operation);
    tasks_.count(&Count::retransmitted_pkts,
                 is_one_packet ? 1 : std::min(psns, fresh_psn_.since(next_psn_)));
  }
  next_psn_ += psns;
  if (in_flight() > fresh_psn_.since(oldest_psn_)) fresh_psn_ = next_psn_;
  update_share();
  cursor_ += turn.last_wqes;
  turn.packets += psns;
  return State::done;
}

// A retransmission never waits for the shared window before its first packets, since the retry
// timer is already running.
bool Requester::must_let_others_send() const {
  const bool begins_a_retry = in_flight() == 0 && fresh_psn_ != oldest_psn_;
  return share_.total(tasks_.context.now) >= window_.limit() && !begins_a_retry;
}

// A QP counts for at most half of the shared window, so that it cannot shut out the others.
void Requester::update_share() {
  share_.set(std::min(in_flight(), window_.limit() / 2), tasks_.context.now);
}

void Requester::slide_window(wire::Psn psn) {
  // During a retransmission, an ACK for the first transmission may cover more than we have resent.
  const bool overtaken = psn.since(oldest_psn_) > in_flight();
  window_.on_acknowledged(psn.since(oldest_psn_));
  round_trip_.on_acknowledged(oldest_psn_, psn, tasks_.context.now);
  if (!awaited_.empty() && awaited_.front() == psn) awaited_.pop();
  oldest_psn_ = psn;
  overtaken ? go_back_n() : update_share();
}

void Requester::go_back_n() {
  cursor_ = tasks_.qp.sq().head();
  next_psn_ = oldest_psn_;
  update_share();
  round_trip_.on_resending();
}

std::optional<wire::Psn> Requester::request_again(wire::Psn limit) {
  const wire::Psn end =
      oldest_psn_ + std::min(limit.since(oldest_psn_), awaited_.front().since(oldest_psn_));
  if (in_flight() == 0 || !resend_request_for(oldest_psn_, end)) return std::nullopt;
  return end;
}

// For a SEND or WRITE, two packets are retransmitted. The oldest makes the responder repeat a lost
// ACK or NAK, and the newest shows it any gap. For a READ, all the missing responses are requested:
// once kernel rxe has replayed a READ from some offset, it ignores requests for anything before
// that.
void Requester::probe() {
  SendQueue& sq = tasks_.qp.sq();
  if (needs_reply(sq.front().operation)) {
    resend_request_for(oldest_psn_, awaited_.front());
  } else if (resend_oldest() && in_flight() > 1) {
    const bool is_begun = cursor_ != unstarted_ && sq[cursor_].first_psn != next_psn_;
    resend(is_begun ? cursor_ : cursor_ - 1, next_psn_ - 1);
  }
}

bool Requester::resend_request_for(wire::Psn from, wire::Psn end) {
  round_trip_.on_resending();
  if (request_reply(tasks_.qp.sq().head(), from, end.since(from)).packets == 0) return false;
  tasks_.note("requests PSN {:#08x} again", from.value());
  tasks_.count(&Count::retransmitted_pkts);
  return true;
}

bool Requester::resend(SendQueue::Index index, wire::Psn psn) {
  round_trip_.on_resending();
  if (needs_reply(tasks_.qp.sq()[index].operation) || send_data(index, psn, 1, 1).packets == 0)
    return false;
  tasks_.note("retransmits PSN {:#08x}", psn.value());
  tasks_.count(&Count::retransmitted_pkts);
  return true;
}

void Requester::assign_psns(SendWqe& wqe, wire::Psn psn) {
  wqe.first_psn = psn;
  wqe.packets = packet_count(wqe.length, tasks_.mtu());
  if (needs_reply(wqe.operation) && tasks_.qp.attr().max_rd_atomic == 0)
    wqe.error = TransportError::reads_disabled;
  ++unstarted_;
}

// The responses to a READ count against the window too.
bool Requester::has_window_for(const SendWqe& wqe) const {
  if (in_flight() >= window_.size()) return false;
  return !needs_reply(wqe.operation) || in_flight() == 0 ||
         in_flight() + next_reply_length(wqe) <= read_window() || !paces_reads();
}

// On a lossless link that pushes back, the responder cannot overrun us, and READs need no pacing.
bool Requester::paces_reads() const {
  return tasks_.path->traits().can_be_overrun || tasks_.path->traits().may_lose;
}

// After a gap, the reorder buffer keeps only so many responses, so no more are requested at once.
std::uint32_t Requester::read_window() const {
  return std::min(window_.size(), ReorderBuffer::reach);
}

// The number of response packets to request next. A window is split among up to four READ requests,
// so that the next is on its way before the last has been answered.
std::uint32_t Requester::next_reply_length(const SendWqe& wqe) const {
  if (wqe.packets == 1) return 1;
  if (next_psn_ != fresh_psn_) {
    auto index = awaited_.head();
    while (awaited_[index].since(oldest_psn_) <= in_flight()) ++index;
    return awaited_[index].since(next_psn_);
  }
  const std::uint32_t rest = wqe.end_psn().since(next_psn_);
  if (!paces_reads()) return rest;
  const auto requests = std::min<std::uint32_t>(tasks_.qp.attr().max_rd_atomic, 4);
  return std::clamp(read_window() / requests, 1U, rest);
}

[[gnu::flatten]] SendResult Requester::send_next(const SendWqe& wqe) {
  if (needs_reply(wqe.operation)) return request_reply(cursor_, next_psn_, next_reply_length(wqe));
  // ACKs are requested often enough that the window reopens before it has closed.
  const std::uint32_t ack_interval = std::bit_floor(std::max(window_.size() / 4, 1U));
  return send_data(cursor_, next_psn_, window_.size() - in_flight(), ack_interval);
}

SendResult Requester::send_data(SendQueue::Index index, wire::Psn from, std::uint32_t most,
                                std::uint32_t ack_interval) {
  const SendWqe& wqe = tasks_.qp.sq()[index];
  Message message = message_of(tasks_, wqe);
  message.headers.bth.ack_request = true;
  message.ack_interval = ack_interval;

  ScatterList data{tasks_.context};
  if (!find_data(tasks_.qp, index, data)) return {.error = TransportError::bad_send_buffer};
  return send_burst(tasks_, *tasks_.path, message, data, from.since(wqe.first_psn), most);
}

SendResult Requester::request_reply(SendQueue::Index index, wire::Psn from, std::uint32_t packets) {
  Qp& qp = tasks_.qp;
  const SendWqe& wqe = qp.sq()[index];
  if (wqe.operation == Operation::atomic_write) return send_data(index, from, 1, 1);
  wire::Headers headers{.bth = tasks_.bth(wqe.operation, from), .srq = wqe.srq};
  headers.bth.ack_request = true;
  if (const auto* flush = std::get_if<FlushTarget>(&wqe.target)) {
    headers.feth = flush->feth;
    headers.reth = flush->reth;
    return {send_headers(tasks_, headers) ? 1U : 0U};
  }

  // The L_Key is checked now as well as when the response arrives, so that an atomic is not
  // executed if its result has nowhere to go.
  ScatterList result{tasks_.context};
  if (!result.add_local(qp.accessor().protection, qp.sq().sges(index), IBV_ACCESS_LOCAL_WRITE))
    return {.error = TransportError::bad_send_buffer};

  const std::uint32_t offset = from.since(wqe.first_psn) * tasks_.mtu();
  const std::uint32_t length = std::min(packets * tasks_.mtu(), wqe.length - offset);
  headers.reth = {wqe.remote().address + offset, wqe.remote().rkey, length};
  headers.atomic = wqe.remote();
  return {send_headers(tasks_, headers) ? packets : 0};
}

}  // namespace verbena
