#include "transport/rc/rc_responder.hpp"

#include <limits>

#include "transport/message.hpp"
#include "transport/state_machine.hpp"

namespace verbena {

using wire::Operation;
using wire::Syndrome;

RcResponder::RcResponder(QpTasks& tasks, const ibv_qp_attr& attr)
    : Responder{tasks, attr}, resources_{attr.max_dest_rd_atomic}, early_{tasks.context} {}

void RcResponder::on_request(const wire::Packet& packet) {
  const wire::Psn before = expected_psn_;
  handle(packet);
  if (!early_.empty() && expected_psn_ != before) [[unlikely]]
    handle_early_requests();
}

// A gap has been filled, so the requests that were kept behind it can follow. Only a further gap
// gets a NAK, since the rest of this one is probably being retransmitted already.
void RcResponder::handle_early_requests() {
  const wire::Psn gap_end = expected_psn_;
  if (deadline() <= tasks_.context.now) early_.clear();
  while (const wire::Packet* next = early_.first_from(expected_psn_)) {
    if (next->bth.psn != expected_psn_) break;
    tasks_.count(&Count::recovered_pkts);
    handle(early_.take_first()->packet);
  }
  if (expected_psn_ != gap_end && !early_.empty()) queue_sequence_nak();
}

// Every packet passes the same states. For the commonest opcodes the compiler makes copies of them,
// without the trace and the branches that the opcode rules out.
void RcResponder::handle(const wire::Packet& packet) {
  using enum wire::Opcode;
  if (tasks_.trace) [[unlikely]]
    return handle_any(packet);
  switch (packet.bth.opcode) {
    case rc_send_only: return handle_known<rc_send_only>(packet);
    case rc_write_only: return handle_known<rc_write_only>(packet);
    case rc_send_middle: return handle_known<rc_send_middle>(packet);
    case rc_write_middle: return handle_known<rc_write_middle>(packet);
    default: return handle_any(packet);
  }
}

template <wire::Opcode opcode>
void RcResponder::handle_known(const wire::Packet& packet) {
  constexpr wire::OpcodeInfo known = info(opcode);
  run_states(packet, known, nullptr);
}

[[gnu::flatten]] void RcResponder::handle_any(const wire::Packet& packet) {
  begin_trace(packet);
  run_states(packet, packet.info, tasks_.trace);
}

void RcResponder::run_states(const wire::Packet& packet, wire::OpcodeInfo info, Trace* trace) {
  ScatterList memory{tasks_.context};
  Request request{packet, info, memory};
  StateMachine pass{State::check_psn, trace};
  if (pass.enters(State::check_psn)) pass.go(check_psn(request));
  if (pass.enters(State::send_owed_replies)) pass.go(send_owed_replies());
  if (pass.enters(State::check_op_seq)) pass.go(check_op_seq(request));
  if (pass.enters(State::check_op_valid)) pass.go(check_op_valid(request));
  if (pass.enters(State::check_resource)) pass.go(check_resource(request));
  if (pass.enters(State::check_length)) pass.go(check_length(request));
  if (pass.enters(State::check_rkey)) pass.go(check_rkey(request));
  if (pass.enters(State::execute)) pass.go(execute(request));
  if (pass.enters(State::queue_reply)) pass.go(queue_reply(request));
  if (pass.enters(State::complete)) pass.go(complete(request));
  if (pass.enters(State::acknowledge)) pass.go(acknowledge(request));
  if (pass.enters(State::duplicate_request)) pass.go(duplicate_request(packet));
  if (pass.enters(State::err_psn_out_of_seq)) pass.go(err_psn_out_of_seq(packet));
  if (pass.enters(State::err_rnr)) pass.go(err_rnr(packet));
  if (pass.enters(State::err_bad_request)) pass.go(err_fatal(packet, request.error));
  if (pass.enters(State::err_malformed_wqe)) pass.go(err_fatal(packet, request.error));
}

ResponderState RcResponder::check_psn(const Request& request) const {
  const wire::Psn psn = request.packet.bth.psn;
  if (has_failed()) [[unlikely]]
    return State::done;
  if (psn != expected_psn_) [[unlikely]]
    return psn.is_behind(expected_psn_) ? State::duplicate_request : State::err_psn_out_of_seq;
  const bool can_queue = request.info.operation == Operation::read && resources_.has_room();
  if (resources_.are_owed() && !can_queue) [[unlikely]]
    return State::send_owed_replies;
  return State::check_op_seq;
}

// Earlier READs thus see memory as it was before this request, unless the link is too full for
// them. The specification allows that case, and has the fence for it.
ResponderState RcResponder::send_owed_replies() {
  send_all_replies_now();
  return has_failed() ? State::done : State::check_op_seq;
}

ResponderState RcResponder::check_resource(Request& request) {
  if (!needs_reply(request.info.operation)) return check_receive(request);
  return resources_.has_room() ? State::check_length : request.fail(TransportError::too_many_reads);
}

// A READ's memory is read later, as its responses are sent.
ResponderState RcResponder::execute(Request& request) {
  const Operation operation = request.info.operation;
  if (operation == Operation::read) return State::queue_reply;
  if (is_atomic(operation)) {
    const auto original = request.memory.apply_atomic(operation, request.packet.atomic);
    request.original = original.value_or(0);
    return original ? State::queue_reply : request.fail(TransportError::bad_rkey);
  }
  if (operation == Operation::flush) {
    // Earlier WRITEs are plain stores, so they are visible to all before the response is.
    const bool must_persist = (request.packet.feth.placement & wire::Feth::persistent) != 0;
    if (must_persist && !request.memory.persist()) return request.fail(TransportError::bad_rkey);
    return State::queue_reply;
  }
  const State next = copy_payload(request);
  const bool is_atomic_write = operation == Operation::atomic_write;
  return is_atomic_write && next == State::acknowledge ? State::queue_reply : next;
}

// The program can already see what an atomic has done, and may exit at once. So an atomic's
// response does not wait for the end of the burst.
ResponderState RcResponder::queue_reply(const Request& request) {
  const bool is_read = request.info.operation == Operation::read;
  const std::uint32_t psns = is_read ? packet_count(request.packet.reth.length, tasks_.mtu()) : 1;
  accept(request, psns);
  resources_.add(request.packet, qp_.accessor(), psns, request.original, msn_);
  if (!is_read) send_all_replies_now();
  return State::done;
}

ResponderState RcResponder::acknowledge(const Request& request) {
  const wire::Bth& bth = request.packet.bth;
  if (request.info.is_last() && request.info.operation == Operation::send)
    tasks_.path->leave_receipt(qp_.number(), bth.psn);
  owes_ack_ = owes_ack_ || request.info.is_last() || bth.ack_request;
  accept(request, 1);
  return State::done;
}

// Moves past a request that has been executed.
void RcResponder::accept(const Request& request, std::uint32_t psns) {
  nak_.reset();
  awaits_retry_ = false;
  expected_psn_ += psns;
  if (request.info.is_last()) ++msn_;
}

// Our answer was lost, so it is sent again (rule C9-105 for a SEND). Nothing is executed twice,
// except that a READ reads its memory again.
ResponderState RcResponder::duplicate_request(const wire::Packet& packet) {
  tasks_.count(&Count::duplicate_request);
  if (!needs_reply(packet.info.operation))
    owes_ack_ = true;
  else if (resources_.replay(packet, tasks_.mtu()))
    tasks_.count(&Count::replayed_requests);
  return State::done;
}

// rxe drops such a packet. Keeping it lets the requester retransmit only what is missing.
ResponderState RcResponder::err_psn_out_of_seq(const wire::Packet& packet) {
  if (early_.empty()) drop_early_at_ = tasks_.context.now + early_lifetime;
  early_.keep(packet, expected_psn_);
  queue_sequence_nak();
  return State::done;
}

ResponderState RcResponder::err_rnr(const wire::Packet& packet) {
  if (ErrorObserver* observer = tasks_.context.observer)
    observer->on_refusal(qp_, packet, TransportError::no_receive);
  tasks_.count(&Count::send_rnr_err);
  awaits_retry_ = true;
  nak_ = {packet.bth.psn, Syndrome::rnr_nak(qp_.attr().min_rnr_timer)};
  early_.clear();
  return State::done;
}

// Classes A and C differ only in the NAK code and the completion status, which `error_table` has.
ResponderState RcResponder::err_fatal(const wire::Packet& packet, TransportError error) {
  if (ErrorObserver* observer = tasks_.context.observer) observer->on_refusal(qp_, packet, error);
  queue_fatal_nak(packet.bth.psn, error, involves_a_receive(packet));
  return State::done;
}

void RcResponder::queue_sequence_nak() {
  if (std::exchange(awaits_retry_, true)) return;
  tasks_.count(&Count::out_of_seq_request);
  nak_ = {expected_psn_, Syndrome::nak(wire::NakCode::psn_sequence_error)};
}

void RcResponder::queue_fatal_nak(wire::Psn psn, TransportError error, bool uses_a_receive) {
  early_.clear();
  tasks_.count(&Count::sent_fatal_naks);
  nak_ = {psn, reaction(qp_.service(), error).answer.value_or(Syndrome{}), error, uses_a_receive};
}

TaskResult RcResponder::run() {
  if (deadline() <= tasks_.context.now) early_.clear();
  if (resources_.are_owed())
    if (const TaskResult result = send_replies(tasks_.turn_length()); result != TaskResult::idle)
      return result;

  if (nak_) [[unlikely]] {
    if (!nak_->is_sent && !send_acknowledge(nak_->psn, nak_->syndrome)) return TaskResult::blocked;
    nak_->is_sent = true;
    if (!has_failed()) nak_.reset();
  } else if (owes_ack_) {
    if (!send_acknowledge(expected_psn_ - 1, Syndrome::ack())) return TaskResult::blocked;
  }
  return TaskResult::idle;
}

void RcResponder::stop() {
  early_.clear();
  if (owes_ack_ && !resources_.are_owed() && !has_failed())
    send_acknowledge(expected_psn_ - 1, Syndrome::ack());
}

void RcResponder::on_transmitted() {
  if (awaits_transmit() && qp_.state() != IBV_QPS_ERR)
    qp_.fail_receive(nak_->error, nak_->uses_a_receive);
}

void RcResponder::send_all_replies_now() {
  send_replies(std::numeric_limits<std::uint32_t>::max());
  tasks_.path->publish();
}

TaskResult RcResponder::send_replies(std::uint32_t most) {
  const auto [result, lost_access_at] = resources_.send(tasks_, most);
  if (lost_access_at) queue_fatal_nak(*lost_access_at, TransportError::bad_rkey, false);
  return result;
}

// A NAK also acknowledges all before it, so no ACK is owed after either kind.
[[gnu::flatten]] bool RcResponder::send_acknowledge(wire::Psn psn, Syndrome syndrome) {
  if (!send_headers(tasks_,
                    {.bth = tasks_.bth(Operation::acknowledge, psn), .aeth = {syndrome, msn_}}))
    return false;
  tasks_.note("PSN {:#08x} responder sends {}", psn.value(), name_of(syndrome));
  owes_ack_ = false;
  ++tasks_.context.acks_sent;
  qp_.on_receives_acknowledged();
  return true;
}

}  // namespace verbena
