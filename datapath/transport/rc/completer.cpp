#include "transport/rc/completer.hpp"

#include <algorithm>

#include "memory/scatter_list.hpp"

namespace verbena {
namespace {

using wire::AckKind;
using wire::Operation;

constexpr std::uint8_t retry_for_ever = 7;  // For RNR only.

// The specification's table runs 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... ms, and 0 means 32.
constexpr Duration rnr_delay(std::uint8_t code) {
  if (code == 1) return 10us;
  const unsigned step = code == 0 ? 32 : code;
  return (step % 2 == 0 ? 10us : 15us) * (1 << step / 2);
}

// Every response acknowledges the requests before it, and an ACK its own as well.
wire::Psn end_of_acknowledged(const wire::Packet& packet) {
  return packet.is_ack() ? packet.bth.psn + 1 : packet.bth.psn;
}

Fault fault_of(wire::NakCode code) {
  if (code == wire::NakCode::invalid_request) return Fault::invalid_request_nak;
  return code == wire::NakCode::remote_access_error ? Fault::remote_access_nak
                                                    : Fault::remote_operation_nak;
}

}  // namespace

Completer::Completer(Connection& connection, Requester& requester)
    : connection_{connection}, requester_{requester}, early_{connection.world} {}

[[gnu::flatten]] void Completer::on_response(const wire::Packet& packet) {
  // A duplicate, or a ghost of an older connection.
  if (!requester_.is_outstanding(packet.bth.psn)) return;
  if (!apply(packet)) [[unlikely]] {
    early_.keep(packet, requester_.oldest_psn());
    on_lost_response();
  } else if (!early_.empty()) [[unlikely]] {
    catch_up();
  }
}

void Completer::on_acknowledged(wire::Psn psn) {
  wire::Packet ack{{.bth = {.psn = psn}}, info(wire::Opcode::rc_acknowledge)};
  on_response(ack);
}

// False if a reply before the packet is missing, which is an implied NAK.
bool Completer::apply(const wire::Packet& packet) {
  const bool is_in_turn = acknowledge_before(end_of_acknowledged(packet));
  if (connection_.qp.state() == IBV_QPS_ERR) return true;
  if (!is_in_turn) return false;
  if (resent_ && resent_ != requester_.oldest_psn()) [[unlikely]] {
    if (*resent_ + 1 == requester_.oldest_psn()) go_back();
    resent_.reset();
  }

  const auto [kind, value] = packet.aeth.syndrome;
  if (packet.info.operation != Operation::acknowledge)
    on_data(packet);
  else if (kind == AckKind::rnr_nak)
    on_rnr_nak(value);
  else if (kind != AckKind::ack)
    on_nak(wire::NakCode{value});
  return true;
}

void Completer::catch_up() {
  while (const wire::Packet* next = early_.first_from(requester_.oldest_psn())) {
    if (connection_.qp.state() == IBV_QPS_ERR) return;
    if (!apply(*next)) return on_lost_response();
    connection_.count(&Count::recovered_pkts);
    early_.take_first();
  }
}

// Notices go on coming for a round trip after the window has shrunk.
void Completer::on_congestion_notice() {
  const Time now = connection_.world.now;
  if (now < next_slowdown_ || requester_.in_flight() == 0) return;
  next_slowdown_ = now + requester_.round_trip().mean();
  requester_.window().on_congestion(requester_.in_flight());
}

// The second half of a timeout starts when we notice the end of the first, and with a probe. So a
// pause of the whole machine cannot use it up, and a peer on shared memory that has stopped before
// it could answer is seen to have something unread.
void Completer::check_timer() {
  const Time now = connection_.world.now;
  if (now < deadline()) return;
  if (now < timeout_at_) {
    probe_interval_ *= 2;
    probe_at_ = now + probe_interval_;
    return probe();
  }
  // A peer that is only slow, or stopped in a debugger, has lost nothing and costs no retry.
  if (connection_.path->is_waiting_for_peer()) return stop_timers();
  if (std::exchange(is_second_half_, true)) return on_timeout();
  timeout_at_ = now + half_timeout();
  probe();
}

// No timeout is shorter than the time that a peer like us may take to answer.
Duration Completer::half_timeout() const {
  return 2048ns * (1LL << std::max(connection_.qp.attr().timeout, local_ca_ack_delay));
}

void Completer::run() {
  Qp& qp = connection_.qp;
  if (!qp.sq().empty() && qp.sq().front().fault != Fault::none) return fail(qp.sq().front().fault);

  if (!requester_.is_under_way() || requester_.is_resting() || requester_.waits_its_turn() ||
      qp.attr().timeout == 0)
    return stop_timers();
  if (timeout_at_ != never) return;

  timeout_at_ = connection_.world.now + half_timeout();
  is_second_half_ = false;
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
  return reached == psn;
}

// The next READ response, or the answer to an atomic.
[[gnu::flatten]] void Completer::on_data(const wire::Packet& packet) {
  Qp& qp = connection_.qp;
  const SendWqe& wqe = qp.sq().front();
  const bool is_result = packet.info.operation == Operation::atomic_acknowledge;
  const Bytes data = is_result ? std::as_bytes(std::span{&packet.original, 1}) : packet.payload;

  // A READ is asked for in parts, so only a packet's PSN says where it belongs.
  const std::uint32_t mtu = connection_.mtu();
  const std::uint32_t offset = packet.bth.psn.since(wqe.first_psn) * mtu;
  const bool is_last = packet.bth.psn + 1 == wqe.end_psn();
  if (!needs_reply(wqe.operation) || is_result != is_atomic(wqe.operation))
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
  on_lost_request();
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
    qp.complete_send();
  }
  move_window(psn);
}

void Completer::move_window(wire::Psn psn) {
  requester_.slide_window(psn);
  retries_ = rnr_retries_ = 0;
  retrying_ = false;
  if (asked_until_ && !requester_.is_outstanding(*asked_until_ - 1)) asked_until_.reset();
  stop_timers();
}

void Completer::on_lost_request() {
  if (!start_recovery()) return;
  if (requester_.resend_oldest())
    resent_ = requester_.oldest_psn();
  else
    requester_.rewind();
}

void Completer::on_lost_response() {
  if (!asked_until_ && start_recovery() && !ask_for_missing_responses()) go_back();
}

// False if nothing has been kept, or if the link is full.
bool Completer::ask_for_missing_responses() {
  const wire::Packet* next = early_.first_from(requester_.oldest_psn());
  asked_until_ = next ? requester_.ask_again(end_of_acknowledged(*next)) : std::nullopt;
  return asked_until_.has_value();
}

// One loss shows in every response that was behind it. False if it has been seen before.
bool Completer::start_recovery() {
  if (std::exchange(retrying_, true)) return false;
  connection_.count(&Count::completer_retry_err);
  requester_.window().on_single_loss(requester_.in_flight());
  if (probe_at_ != never) probe_at_ = connection_.world.now + probe_interval_;
  return true;
}

// To a peer that is only slow, a probe is a duplicate.
void Completer::probe() {
  if (requester_.in_flight() == 0 || connection_.path->is_waiting_for_peer()) return;
  connection_.count(&Count::probes_sent);
  if (ask_for_missing_responses()) return;
  const std::uint32_t mended = requester_.oldest_psn().since(probed_from_);
  const bool has_mended_a_part = mended != 0 && mended < probed_packets_;
  probed_from_ = requester_.oldest_psn();
  probed_packets_ = requester_.in_flight();
  if (has_mended_a_part) return go_back();
  // The answer to a probe for a response may show a new gap, which must then be asked for.
  if (needs_reply(connection_.qp.sq().front().operation)) retrying_ = false;
  requester_.probe();
}

void Completer::on_timeout() {
  stop_timers();
  connection_.count(&Count::local_ack_timeout_err);
  if (retries_++ == connection_.qp.attr().retry_cnt) {
    connection_.count(&Count::retry_exceeded_err);
    return fail(Fault::retries_exhausted);
  }
  connection_.count(&Count::completer_retry_err);
  retrying_ = true;
  asked_until_.reset();
  requester_.window().on_timeout();
  requester_.rewind();
}

// For when the packets behind a gap have not been kept.
void Completer::go_back() {
  requester_.window().on_congestion(requester_.in_flight());
  retrying_ = true;
  requester_.rewind();
}

}  // namespace verbena
