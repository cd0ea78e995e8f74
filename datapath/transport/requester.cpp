#include "transport/requester.hpp"

#include <algorithm>
#include <bit>

#include "transport/message.hpp"

namespace verbena {

using wire::Operation;

Requester::Requester(Connection& connection)
    : connection_{connection},
      window_{connection.path->window(connection.qp.mtu())},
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
    if (cursor_ == unstarted_) start(wqe);
    const std::uint32_t in_flight = next_psn_.since(oldest_psn_);
    if (in_flight >= window_ || !may_issue(wqe)) return Pause::idle;
    if (turn >= turn_length) return Pause::yielded;

    const std::uint32_t used = is_read_or_atomic(wqe.operation)
                                   ? send_read_or_atomic(wqe)
                                   : send_data(wqe, window_ - in_flight);
    if (used == 0) return wqe.status == IBV_WC_SUCCESS ? Pause::blocked : Pause::idle;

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
  oldest_psn_ = psn;
  if (overtaken) rewind();
}

void Requester::rewind() {
  cursor_ = connection_.qp.sq().head();
  next_psn_ = oldest_psn_;
}

void Requester::start(SendWqe& wqe) {
  wqe.first_psn = next_psn_;
  wqe.packets = packet_count(wqe.length, connection_.qp.mtu());
  wqe.reads_before = reads_started_;
  if (is_read_or_atomic(wqe.operation)) {
    ++reads_started_;
    if (connection_.qp.attr().max_rd_atomic == 0) wqe.status = IBV_WC_LOC_QP_OP_ERR;
  }
  ++unstarted_;
}

// A failed WQE stops the queue. The completer reports it once those before it have completed.
bool Requester::may_issue(const SendWqe& wqe) const {
  const std::uint32_t reads_ahead = wqe.reads_before - reads_finished_;
  if (wqe.status != IBV_WC_SUCCESS || (wqe.fenced && reads_ahead != 0)) return false;
  return !is_read_or_atomic(wqe.operation) || reads_ahead < connection_.qp.attr().max_rd_atomic;
}

std::uint32_t Requester::send_data(SendWqe& wqe, std::uint32_t most) {
  SendQueue& sq = connection_.qp.sq();
  ScatterList data;
  if (wqe.is_inline) {
    data.add(sq.inline_data(cursor_));
  } else if (!data.add(connection_, sq.sges(cursor_), 0)) {
    wqe.status = IBV_WC_LOC_PROT_ERR;
    return 0;
  }

  Message message{
      .operation = wqe.operation,
      .with_immediate = wqe.with_immediate,
      .length = wqe.length,
      .headers = {.bth = connection_.bth({}, wqe.first_psn),
                  .reth = {wqe.remote_address, wqe.rkey, wqe.length},
                  .immediate = wqe.immediate},
      // Often enough that the window reopens before it has closed.
      .ack_interval = std::bit_floor(std::max(window_ / 4, 1U)),
  };
  const bool uses_a_receive = wqe.operation == Operation::send || wqe.with_immediate;
  message.headers.bth.solicited = wqe.solicited && uses_a_receive;
  message.headers.bth.ack_request = true;
  return send_burst(connection_, message, data, next_psn_.since(wqe.first_psn), most);
}

std::uint32_t Requester::send_read_or_atomic(SendWqe& wqe) {
  // Checked now as well as on arrival, so that an atomic does not act if its result has no place.
  ScatterList result;
  if (!result.add(connection_, connection_.qp.sq().sges(cursor_), IBV_ACCESS_LOCAL_WRITE)) {
    wqe.status = IBV_WC_LOC_PROT_ERR;
    return 0;
  }

  // A READ that is retried asks only for what is still missing.
  const std::uint32_t received = next_psn_.since(wqe.first_psn);
  const std::uint32_t offset = received * connection_.qp.mtu();
  wire::Headers headers{
      .bth = connection_.bth(opcode_for(wqe.operation, wire::Position::only, false), next_psn_),
      .reth = {wqe.remote_address + offset, wqe.rkey, wqe.length - offset},
      .atomic = {wqe.remote_address, wqe.rkey, wqe.swap_or_add, wqe.compare},
  };
  headers.bth.ack_request = true;
  return send_headers(connection_, headers) ? wqe.packets - received : 0;
}

}  // namespace verbena
