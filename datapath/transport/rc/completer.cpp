#include "transport/rc/completer.hpp"

#include <algorithm>

#include "memory/scatter_list.hpp"
#include "transport/state_machine.hpp"

namespace verbena {
namespace {

using wire::AckKind;
using wire::Operation;

constexpr std::uint8_t retry_for_ever = 7;  // For RNR only.

// The specification's table of RNR timers runs 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ... ms.
// Code 0 is the longest, as if it were code 32.
constexpr Duration rnr_delay(std::uint8_t code) {
  if (code == 1) return 10us;
  const unsigned step = code == 0 ? 32 : code;
  return (step % 2 == 0 ? 10us : 15us) * (1 << step / 2);
}

// Every response acknowledges all PSNs before its own. An ACK acknowledges its own PSN as well.
wire::Psn end_of_acknowledged(const wire::Packet& packet) {
  return packet.is_ack() ? packet.bth.psn + 1 : packet.bth.psn;
}

TransportError error_of(wire::NakCode code) {
  if (code == wire::NakCode::invalid_request) return TransportError::invalid_request_nak;
  return code == wire::NakCode::remote_access_error ? TransportError::remote_access_nak
                                                    : TransportError::remote_operation_nak;
}

}  // namespace

Completer::Completer(QpTasks& tasks, Requester& requester)
    : tasks_{tasks}, requester_{requester}, early_{tasks.context} {}

[[gnu::flatten]] void Completer::on_response(const wire::Packet& packet) {
  const bool is_outstanding = requester_.is_outstanding(packet.bth.psn);
  Event response{&packet};
  run_states(State::check_psn, response);
  if (!early_.empty() && is_outstanding && !response.is_after_gap) [[unlikely]]
    handle_early_responses();
}

void Completer::on_acknowledged(wire::Psn psn) {
  wire::Packet ack{{.bth = {.psn = psn}}, info(wire::Opcode::rc_acknowledge)};
  on_response(ack);
}

// A gap has been filled, so the responses that were kept behind it can follow.
void Completer::handle_early_responses() {
  while (const wire::Packet* next = early_.first_from(requester_.oldest_psn())) {
    if (!tasks_.is_live()) return;
    Event response{.packet = next, .is_kept = true};
    run_from(State::check_psn, response);
    if (response.is_after_gap) return;
    tasks_.count(&Count::recovered_pkts);
    early_.take_first();
  }
}

void Completer::run_from(State first, Event& event) { run_states(first, event); }

void Completer::run_states(State first, Event& event) {
  if (Trace* trace = tasks_.trace) [[unlikely]] {
    if (event.packet)
      trace->begin(tasks_.qp.number(), "completer", *event.packet);
    else
      trace->begin(tasks_.qp.number(), requester_.oldest_psn(), "completer", "without a response");
  }
  StateMachine pass{first, tasks_.trace};
  if (pass.enters(State::check_psn)) pass.go(check_psn(*event.packet));
  if (pass.enters(State::complete_wqe)) pass.go(complete_wqe(event));
  if (pass.enters(State::check_ack)) pass.go(check_ack(event));
  if (pass.enters(State::read)) pass.go(read(event));
  if (pass.enters(State::atomic)) pass.go(atomic(event));
  if (pass.enters(State::complete_ack)) pass.go(complete_ack(event));
  if (pass.enters(State::update_window)) pass.go(update_window(*event.packet));
  if (pass.enters(State::implied_nak)) pass.go(implied_nak(event));
  if (pass.enters(State::error_retry)) pass.go(error_retry());
  if (pass.enters(State::rnr_retry)) pass.go(rnr_retry(event));
  if (pass.enters(State::probe)) pass.go(probe());
  if (pass.enters(State::timeout)) pass.go(timeout(event));
  if (pass.enters(State::error)) pass.go(error(event));
}

// A PSN that is not outstanding belongs to a duplicate, or to an older connection.
CompleterState Completer::check_psn(const wire::Packet& packet) const {
  if (!requester_.is_outstanding(packet.bth.psn) || !tasks_.is_live()) [[unlikely]]
    return State::done;
  const bool acknowledges_more = end_of_acknowledged(packet) != requester_.oldest_psn();
  return acknowledges_more ? State::complete_wqe : State::check_ack;
}

// ACKs are cumulative, so one may complete many requests. But only its own response completes a
// READ or an atomic. If one of those comes first in the queue, that response has been lost.
CompleterState Completer::complete_wqe(Event& event) {
  const wire::Psn oldest = requester_.oldest_psn();
  const wire::Psn end = end_of_acknowledged(*event.packet);
  wire::Psn reached = oldest;
  TransportError found = TransportError::none;
  while (reached != end && tasks_.is_live() && is_ok(found)) {
    const SendWqe& wqe = tasks_.qp.sq().front();
    if (needs_reply(wqe.operation)) break;
    if (wqe.end_psn().since(oldest) > end.since(oldest)) {
      reached = end;
    } else if (found = wqe.error; is_ok(found)) {
      reached = wqe.end_psn();
      tasks_.complete_send();
    }
  }
  if (reached != oldest) move_window(reached);
  if (!is_ok(found)) return event.fail(found);
  if (!tasks_.is_live()) [[unlikely]]  // The CQ has overrun.
    return State::done;
  return reached == end ? State::check_ack : State::implied_nak;
}

CompleterState Completer::check_ack(Event& event) {
  // If a retransmitted packet alone is acknowledged, the peer has dropped those behind it.
  if (resent_ && resent_ != requester_.oldest_psn()) [[unlikely]] {
    if (*resent_ + 1 == requester_.oldest_psn()) slow_down_and_go_back();
    resent_.reset();
  }
  const wire::Packet& packet = *event.packet;
  if (packet.info.operation == Operation::read_response) return State::read;
  if (packet.info.operation != Operation::acknowledge) return State::atomic;

  const auto [kind, value] = packet.aeth.syndrome;
  if (kind == AckKind::ack) [[likely]]
    return State::done;
  if (kind == AckKind::rnr_nak) return State::rnr_retry;
  if (wire::NakCode{value} == wire::NakCode::psn_sequence_error) return State::error_retry;
  tasks_.count(&Count::rcvd_fatal_naks);
  return event.fail(error_of(wire::NakCode{value}));
}

// A FLUSH or an atomic write is answered by a READ response too, which has no data.
[[gnu::flatten]] CompleterState Completer::read(Event& event) {
  const Operation request = tasks_.qp.sq().front().operation;
  if (!needs_reply(request) || is_atomic(request)) return event.fail(TransportError::bad_response);
  return store_response(event, event.packet->payload);
}

[[gnu::flatten]] CompleterState Completer::atomic(Event& event) {
  if (!is_atomic(tasks_.qp.sq().front().operation)) return event.fail(TransportError::bad_response);
  return store_response(event, std::as_bytes(std::span{&event.packet->original, 1}));
}

// A long READ is requested in parts, so only a packet's PSN says where its data belongs.
CompleterState Completer::store_response(Event& event, Bytes data) {
  Qp& qp = tasks_.qp;
  const SendWqe& wqe = qp.sq().front();
  const wire::Psn psn = event.packet->bth.psn;
  const std::uint32_t mtu = tasks_.mtu();
  const std::uint32_t offset = psn.since(wqe.first_psn) * mtu;
  const std::uint32_t length = wqe.operation == Operation::atomic_write ? 0 : wqe.length;
  if (data.size() != std::min(mtu, length - offset))
    return event.fail(TransportError::bad_response_length);

  const bool is_last = psn + 1 == wqe.end_psn();
  ScatterList memory{tasks_.context};
  if (!data.empty() && !(memory.add_local(qp.accessor().protection, qp.sq().sges(qp.sq().head()),
                                          IBV_ACCESS_LOCAL_WRITE) &&
                         memory.scatter(offset, data, is_last)))
    return event.fail(TransportError::bad_send_buffer);
  return is_last ? State::complete_ack : State::update_window;
}

CompleterState Completer::complete_ack(Event& event) {
  if (const TransportError found = tasks_.qp.sq().front().error; !is_ok(found))
    return event.fail(found);
  tasks_.complete_send();
  return State::update_window;
}

CompleterState Completer::update_window(const wire::Packet& packet) {
  move_window(packet.bth.psn + 1);
  return State::done;
}

// rxe drops the packet and goes back N. We keep it, and request only what is missing.
CompleterState Completer::implied_nak(Event& event) {
  event.is_after_gap = true;
  if (!event.is_kept) early_.keep(*event.packet, requester_.oldest_psn());
  if (!requested_until_ && start_recovery() && !request_missing_responses())
    slow_down_and_go_back();
  return State::done;
}

CompleterState Completer::error_retry() {
  tasks_.count(&Count::rcvd_seq_err);
  if (!start_recovery()) return State::done;
  if (requester_.resend_oldest())
    resent_ = requester_.oldest_psn();
  else
    requester_.go_back_n();
  return State::done;
}

CompleterState Completer::rnr_retry(Event& event) {
  tasks_.count(&Count::rcvd_rnr_err);
  if (requester_.is_backing_off()) return State::done;
  const std::uint8_t limit = tasks_.qp.attr().rnr_retry;
  if (limit != retry_for_ever && rnr_retries_++ == limit) {
    tasks_.count(&Count::retry_rnr_exceeded_err);
    return event.fail(TransportError::rnr_retries_exhausted);
  }
  retries_ = 0;  // The peer has answered.
  resent_.reset();
  stop_timers();
  const Duration delay = rnr_delay(event.packet->aeth.syndrome.value);
  tasks_.note("waits {} us", delay / 1us);
  requester_.go_back_n();
  requester_.back_off_until(tasks_.context.now + delay);
  return State::done;
}

// Like TCP's tail loss probe. If the peer is only slow, it sees a duplicate, which does no harm.
CompleterState Completer::probe() {
  if (requester_.in_flight() == 0 || tasks_.path->is_waiting_for_peer()) return State::done;
  tasks_.count(&Count::probes_sent);
  if (request_missing_responses()) return State::done;
  const std::uint32_t recovered = requester_.oldest_psn().since(probed_from_);
  const bool has_recovered_a_part = recovered != 0 && recovered < probed_packets_;
  probed_from_ = requester_.oldest_psn();
  probed_packets_ = requester_.in_flight();
  if (has_recovered_a_part) {
    slow_down_and_go_back();
    return State::done;
  }
  // The responses to this probe may show a new gap, which must then start a recovery of its own.
  if (needs_reply(tasks_.qp.sq().front().operation)) retrying_ = false;
  requester_.probe();
  return State::done;
}

CompleterState Completer::timeout(Event& event) {
  stop_timers();
  tasks_.count(&Count::local_ack_timeout_err);
  if (retries_++ == tasks_.qp.attr().retry_cnt) {
    tasks_.count(&Count::retry_exceeded_err);
    return event.fail(TransportError::retries_exhausted);
  }
  tasks_.count(&Count::completer_retry_err);
  retrying_ = true;
  requested_until_.reset();
  requester_.window().on_timeout();
  requester_.go_back_n();
  return State::done;
}

CompleterState Completer::error(const Event& event) {
  tasks_.fail_send(event.error);
  return State::done;
}

// CNPs go on arriving for a round trip after the window has shrunk, and those are ignored.
void Completer::on_congestion_notice() {
  const Time now = tasks_.context.now;
  if (now < next_slowdown_ || requester_.in_flight() == 0) return;
  next_slowdown_ = now + requester_.round_trip().mean();
  requester_.window().on_congestion(requester_.in_flight());
}

// The ACK timeout runs in two halves, and the second starts only when we notice that the first has
// ended. So a pause of the whole machine cannot use up the timeout. The second half starts with a
// probe: on shared memory, a peer that was stopped before it could answer then has an unread
// packet, which shows that it is slow and not gone.
void Completer::check_timer() {
  const Time now = tasks_.context.now;
  if (now < deadline()) return;
  Event expiry;
  if (now < timeout_at_) {
    probe_interval_ *= 2;
    probe_at_ = now + probe_interval_;
    return run_from(State::probe, expiry);
  }
  // A peer that is only slow, or stopped in a debugger, has lost nothing and costs no retry.
  if (tasks_.path->is_waiting_for_peer()) return stop_timers();
  if (std::exchange(is_second_half_, true)) return run_from(State::timeout, expiry);
  timeout_at_ = now + half_timeout();
  run_from(State::probe, expiry);
}

// A timeout is never shorter than the ACK delay that this device advertises.
Duration Completer::half_timeout() const {
  return 2048ns * (1LL << std::max(tasks_.qp.attr().timeout, local_ca_ack_delay));
}

void Completer::run() {
  Qp& qp = tasks_.qp;
  if (!qp.sq().empty() && qp.sq().front().error != TransportError::none) [[unlikely]] {
    Event failure{.error = qp.sq().front().error};
    return run_from(State::error, failure);
  }

  if (!requester_.has_outstanding_request() || requester_.is_backing_off() ||
      requester_.awaits_shared_window() || qp.attr().timeout == 0)
    return stop_timers();
  if (timeout_at_ != never) return;

  timeout_at_ = tasks_.context.now + half_timeout();
  is_second_half_ = false;
  if (!tasks_.path->traits().may_lose) return;
  probe_interval_ = requester_.round_trip().probe_timeout();
  probe_at_ = tasks_.context.now + probe_interval_;
}

void Completer::move_window(wire::Psn psn) {
  requester_.slide_window(psn);
  retries_ = rnr_retries_ = 0;
  retrying_ = false;
  if (requested_until_ && !requester_.is_outstanding(*requested_until_ - 1))
    requested_until_.reset();
  stop_timers();
}

// Returns false if no later response has been kept, or if the link is full.
bool Completer::request_missing_responses() {
  const wire::Packet* next = early_.first_from(requester_.oldest_psn());
  requested_until_ = next ? requester_.request_again(end_of_acknowledged(*next)) : std::nullopt;
  return requested_until_.has_value();
}

// Every response after a lost packet reports the same loss. Returns false if recovery has begun.
bool Completer::start_recovery() {
  if (std::exchange(retrying_, true)) return false;
  tasks_.count(&Count::completer_retry_err);
  requester_.window().on_single_loss(requester_.in_flight());
  if (probe_at_ != never) probe_at_ = tasks_.context.now + probe_interval_;
  return true;
}

// Retransmits everything that is outstanding, for when the packets after a gap have not been kept.
void Completer::slow_down_and_go_back() {
  requester_.window().on_congestion(requester_.in_flight());
  retrying_ = true;
  requester_.go_back_n();
}

}  // namespace verbena
