#include "transport/completer.hpp"

#include <algorithm>

#include "transport/scatter_list.hpp"

namespace verbena {
namespace {

using wire::AckKind;
using wire::Operation;

constexpr std::uint8_t retry_for_ever = 7;  // For RNR only.

constexpr Duration local_ack_timeout(std::uint8_t code) { return 4096ns * (1LL << code); }

// The specification's table runs 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... ms, and 0 means 32.
constexpr Duration rnr_delay(std::uint8_t code) {
  if (code == 1) return 10us;
  const unsigned step = code == 0 ? 32 : code;
  return (step % 2 == 0 ? 10us : 15us) * (1 << step / 2);
}

Fault fault_of(wire::NakCode code) {
  if (code == wire::NakCode::invalid_request) return Fault::invalid_request_nak;
  return code == wire::NakCode::remote_access_error ? Fault::remote_access_nak
                                                    : Fault::remote_operation_nak;
}

}  // namespace

Completer::Completer(Connection& connection, Requester& requester)
    : connection_{connection}, requester_{requester} {}

[[gnu::flatten]] void Completer::on_response(const wire::Packet& packet) {
  const wire::Psn psn = packet.bth.psn;
  if (!requester_.is_outstanding(psn)) return;  // A duplicate, or a ghost of an older connection.

  // Every response acknowledges the requests before it, and an ACK its own as well.
  const bool has_data = packet.info.operation != Operation::acknowledge;
  const auto [kind, value] = packet.aeth.syndrome;
  const bool is_ack = !has_data && kind == AckKind::ack;
  if (!acknowledge_before(is_ack ? psn + 1 : psn)) return;
  if (resent_ && resent_ != requester_.oldest_psn()) [[unlikely]] {
    if (*resent_ + 1 == requester_.oldest_psn()) go_back();
    resent_.reset();
  }
  if (is_ack) return;

  if (has_data)
    on_data(packet);
  else if (kind == AckKind::rnr_nak)
    on_rnr_nak(value);
  else
    on_nak(wire::NakCode{value});
}

// Notices go on coming for a round trip after the window has shrunk.
void Completer::on_congestion_notice() {
  const Time now = connection_.world.now;
  if (now < next_slowdown_ || requester_.in_flight() == 0) return;
  next_slowdown_ = now + requester_.round_trip().mean();
  requester_.window().on_congestion(requester_.in_flight());
}

void Completer::check_timer() {
  if (connection_.world.now < deadline()) return;
  if (connection_.world.now < timeout_at_) return probe();
  stop_timers();
  // A peer that is only slow, or stopped in a debugger, has lost nothing and costs no retry.
  if (connection_.path->is_waiting_for_peer()) return;
  connection_.count(&Count::local_ack_timeout_err);
  if (!count_retry()) return;
  requester_.window().on_timeout();
  requester_.rewind();
}

void Completer::run() {
  Qp& qp = connection_.qp;
  if (!qp.sq().empty() && qp.sq().front().fault != Fault::none) return fail(qp.sq().front().fault);

  if (!requester_.is_under_way() || requester_.is_resting() || requester_.waits_its_turn() ||
      qp.attr().timeout == 0)
    return stop_timers();
  if (timeout_at_ != never) return;

  timeout_at_ = connection_.world.now + local_ack_timeout(qp.attr().timeout);
  if (!connection_.path->may_lose()) return;
  probe_interval_ = requester_.round_trip().patience();
  probe_at_ = connection_.world.now + probe_interval_;
}

// True if the window now starts at `psn`.
bool Completer::acknowledge_before(wire::Psn psn) {
  Qp& qp = connection_.qp;
  const wire::Psn oldest = requester_.oldest_psn();
  wire::Psn reached = oldest;
  Fault fault = Fault::none;
  while (reached != psn && qp.state() != IBV_QPS_ERR && is_sound(fault)) {
    const SendWqe& wqe = qp.sq().front();
    if (needs_reply(wqe.operation)) break;
    if (wqe.end_psn().since(oldest) > psn.since(oldest)) {
      reached = psn;
    } else if (fault = wqe.fault; is_sound(fault)) {
      reached = wqe.end_psn();
      qp.complete_send();
    }
  }
  if (reached != oldest) move_window(reached);
  if (!is_sound(fault)) fail(fault);
  if (qp.state() == IBV_QPS_ERR) return false;
  // An implied NAK: the responder has moved on, so the data for the oldest request was lost.
  if (reached != psn) on_gap();
  return reached == psn;
}

// The next READ response, or the answer to an atomic.
[[gnu::flatten]] void Completer::on_data(const wire::Packet& packet) {
  Qp& qp = connection_.qp;
  const SendWqe& wqe = qp.sq().front();
  const bool is_result = packet.info.operation == Operation::atomic_acknowledge;
  const Bytes data = is_result ? std::as_bytes(std::span{&packet.original, 1}) : packet.payload;

  // A retried READ starts over with a "first" packet, so only the end of a response is fixed.
  const std::uint32_t mtu = connection_.mtu();
  const std::uint32_t offset = packet.bth.psn.since(wqe.first_psn) * mtu;
  const bool is_last = packet.bth.psn + 1 == wqe.end_psn();
  if (!needs_reply(wqe.operation) || is_result != is_atomic(wqe.operation) ||
      packet.info.is_last() != is_last)
    return fail(Fault::bad_response);
  const std::uint32_t length = wqe.operation == Operation::atomic_write ? 0 : wqe.length;
  if (data.size() != std::min(mtu, length - offset)) return fail(Fault::bad_response_length);

  ScatterList memory{connection_.world};
  if (!data.empty() && !(memory.add_local(qp.accessor().protection, qp.sq().sges(qp.sq().head()),
                                          IBV_ACCESS_LOCAL_WRITE) &&
                         memory.scatter(offset, data, is_last)))
    return fail(Fault::bad_send_buffer);
  advance_to(packet.bth.psn + 1);
}

void Completer::on_nak(wire::NakCode code) {
  if (code != wire::NakCode::psn_sequence_error) {
    connection_.count(&Count::rcvd_fatal_naks);
    return fail(fault_of(code));
  }
  connection_.count(&Count::rcvd_seq_err);
  on_gap();
}

void Completer::on_rnr_nak(std::uint8_t timer) {
  World& world = connection_.world;
  connection_.count(&Count::rcvd_rnr_err);
  if (requester_.is_resting()) return;
  const std::uint8_t limit = connection_.qp.attr().rnr_retry;
  if (limit != retry_for_ever && rnr_retries_++ == limit) {
    connection_.count(&Count::retry_rnr_exceeded_err);
    return fail(Fault::rnr_retries_exhausted);
  }
  retries_ = 0;  // The peer has answered.
  resent_.reset();
  stop_timers();
  requester_.rewind();
  requester_.rest_until(world.now + rnr_delay(timer));
}

// Moves the window within the oldest request, which needs a reply, or to its end.
void Completer::advance_to(wire::Psn psn) {
  Qp& qp = connection_.qp;
  if (const SendWqe& wqe = qp.sq().front(); psn == wqe.end_psn()) {
    if (wqe.fault != Fault::none) return fail(wqe.fault);
    requester_.count_finished_read();
    qp.complete_send();
  }
  move_window(psn);
}

void Completer::move_window(wire::Psn psn) {
  requester_.slide_window(psn);
  retries_ = rnr_retries_ = 0;
  retrying_ = false;
  stop_timers();
}

// One loss shows in every response that was behind it, and must cost one retry only.
void Completer::on_gap() {
  if (retrying_ || !count_retry()) return;
  requester_.window().on_single_loss(requester_.in_flight());
  if (requester_.resend_oldest())
    resent_ = requester_.oldest_psn();
  else
    requester_.rewind();
}

// The oldest packet makes up for a lost ACK or NAK. The newest shows the responder any gap before
// it. To a peer that is only slow they are two duplicates.
void Completer::probe() {
  probe_interval_ *= 2;
  probe_at_ = connection_.world.now + probe_interval_;
  if (requester_.in_flight() == 0 || connection_.path->is_waiting_for_peer()) return;
  connection_.count(&Count::probes_sent);
  if (needs_reply(connection_.qp.sq().front().operation)) {
    retrying_ = true;
    requester_.rewind();
  } else if (requester_.resend_oldest()) {
    requester_.resend_newest();
  }
}

// False if there was none left.
bool Completer::count_retry() {
  if (retries_++ == connection_.qp.attr().retry_cnt) {
    connection_.count(&Count::retry_exceeded_err);
    fail(Fault::retries_exhausted);
    return false;
  }
  connection_.count(&Count::completer_retry_err);
  retrying_ = true;
  stop_timers();
  return true;
}

// The responder did not have the packet behind the one that was sent again.
void Completer::go_back() {
  requester_.window().on_congestion(requester_.in_flight());
  retrying_ = true;
  requester_.rewind();
}

}  // namespace verbena
