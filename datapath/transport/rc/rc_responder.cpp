#include "transport/rc/rc_responder.hpp"

#include <limits>

#include "transport/message.hpp"

namespace verbena {

using wire::Operation;
using wire::Syndrome;

Responder::Responder(Connection& connection, const ibv_qp_attr& attr)
    : connection_{connection},
      executor_{connection},
      expected_psn_{attr.rq_psn},
      replies_{attr.max_dest_rd_atomic},
      early_{connection.world} {}

void Responder::on_request(const wire::Packet& packet) {
  if (has_failed()) [[unlikely]]
    return;
  if (packet.bth.psn != expected_psn_) [[unlikely]]
    return packet.bth.psn.is_behind(expected_psn_) ? on_duplicate(packet) : on_early(packet);
  on_expected(packet);
  if (!early_.empty()) [[unlikely]]
    catch_up();
}

// Only a further gap is reported. The rest of the one that is closing may well be on its way.
void Responder::catch_up() {
  const wire::Psn gap_end = expected_psn_;
  if (deadline() <= connection_.world.now) early_.clear();
  while (const wire::Packet* next = early_.first_from(expected_psn_)) {
    if (next->bth.psn != expected_psn_) break;
    connection_.count(&Count::recovered_pkts);
    on_expected(early_.take_first()->packet);
  }
  if (expected_psn_ != gap_end && !early_.empty()) report_gap();
}

// Each case becomes a copy of the same code, less all the branches that its opcode rules out.
void Responder::on_expected(const wire::Packet& packet) {
  using enum wire::Opcode;
  switch (packet.bth.opcode) {
    case rc_send_only: return serve_known<rc_send_only>(packet);
    case rc_write_only: return serve_known<rc_write_only>(packet);
    case rc_send_middle: return serve_known<rc_send_middle>(packet);
    case rc_write_middle: return serve_known<rc_write_middle>(packet);
    default: return serve_any(packet);
  }
}

template <wire::Opcode opcode>
void Responder::serve_known(const wire::Packet& packet) {
  constexpr wire::OpcodeInfo known = info(opcode);
  serve(packet, known);
}

[[gnu::flatten]] void Responder::serve_any(const wire::Packet& packet) {
  serve(packet, packet.info);
}

void Responder::serve(const wire::Packet& packet, wire::OpcodeInfo info) {
  // Earlier READs see memory as it was before this request, unless the link is too full for them.
  // The specification allows that case, and has the fence for it.
  if (replies_.are_owed() && (info.operation != Operation::read || !replies_.has_room()))
      [[unlikely]]
    publish_replies();
  if (has_failed()) [[unlikely]]
    return;

  ScatterList memory{connection_.world};
  Executor::Request request{packet, info, memory};
  request.has_reply_room = !needs_reply(info.operation) || replies_.has_room();
  Fault fault = executor_.check(request);
  if (is_sound(fault)) fault = execute(request);
  if (!is_sound(fault)) refuse(packet, fault);
}

void Responder::refuse(const wire::Packet& packet, Fault fault) {
  if (Witness* witness = connection_.world.witness)
    witness->on_refusal(connection_.qp, packet, fault);
  reject(packet.bth.psn, fault, executor_.involves_a_receive(packet));
}

Fault Responder::execute(const Executor::Request& request) {
  const wire::Packet& packet = request.packet;
  const Operation operation = request.info.operation;
  std::uint32_t psns = 1;
  std::optional<std::uint64_t> original = 0;
  if (operation == Operation::read) {
    psns = packet_count(packet.reth.length, connection_.mtu());
  } else if (is_atomic(operation)) {
    original = request.memory.apply_atomic(operation, packet.atomic);
    if (!original) return Fault::bad_rkey;
  } else if (const Fault fault = execute_placement(request); fault != Fault::none) {
    return fault;
  }

  nak_.reset();
  awaiting_retry_ = false;
  expected_psn_ += psns;
  if (request.info.is_last()) ++msn_;
  if (!needs_reply(operation)) return Fault::none;
  replies_.add(packet, connection_.qp.accessor(), psns, *original, msn_);
  if (operation != Operation::read) publish_replies();  // The program can already see its effect.
  return Fault::none;
}

Fault Responder::execute_placement(const Executor::Request& request) {
  const wire::Packet& packet = request.packet;
  const Fault fault = executor_.place(request);
  if (fault != Fault::none || needs_reply(request.info.operation)) return fault;

  if (request.info.is_last() && request.info.operation == Operation::send)
    connection_.path->leave_receipt(connection_.qp.number(), packet.bth.psn);
  owes_ack_ = owes_ack_ || request.info.is_last() || packet.bth.ack_request;
  return Fault::none;
}

// Our answer was lost. It is repeated, and nothing is executed again except to re-read memory.
void Responder::on_duplicate(const wire::Packet& packet) {
  connection_.count(&Count::duplicate_request);
  if (!needs_reply(packet.info.operation))
    owes_ack_ = true;
  else if (replies_.replay(packet, connection_.mtu()))
    connection_.count(&Count::replayed_requests);
}

void Responder::on_early(const wire::Packet& packet) {
  if (early_.empty()) forget_early_at_ = connection_.world.now + early_lifetime;
  early_.keep(packet, expected_psn_);
  report_gap();
}

void Responder::report_gap() {
  if (std::exchange(awaiting_retry_, true)) return;
  connection_.count(&Count::out_of_seq_request);
  nak_ = {expected_psn_, Syndrome::nak(wire::NakCode::psn_sequence_error)};
}

void Responder::reject(wire::Psn psn, Fault fault, bool uses_a_receive) {
  early_.clear();
  const Qp& qp = connection_.qp;
  const Syndrome answer = reaction(qp.service(), fault).answer.value_or(Syndrome{});
  if (answer.kind == wire::AckKind::rnr_nak) {
    connection_.count(&Count::send_rnr_err);
    awaiting_retry_ = true;
    nak_ = {psn, Syndrome::rnr_nak(qp.attr().min_rnr_timer)};
  } else {
    connection_.count(&Count::sent_fatal_naks);
    nak_ = {psn, answer, fault, uses_a_receive};
  }
}

Pause Responder::run() {
  if (deadline() <= connection_.world.now) early_.clear();
  if (replies_.are_owed())
    if (const Pause pause = send_replies(turn_length); pause != Pause::idle) return pause;

  if (nak_) [[unlikely]] {
    if (!nak_->is_sent && !send_acknowledge(nak_->psn, nak_->syndrome)) return Pause::blocked;
    nak_->is_sent = true;
    if (!has_failed()) nak_.reset();
  } else if (owes_ack_) {
    if (!send_acknowledge(expected_psn_ - 1, Syndrome::ack())) return Pause::blocked;
  }
  return Pause::idle;
}

void Responder::stop() {
  early_.clear();
  if (owes_ack_ && !replies_.are_owed() && !has_failed())
    send_acknowledge(expected_psn_ - 1, Syndrome::ack());
}

void Responder::on_flushed() {
  Qp& qp = connection_.qp;
  if (awaits_flush() && qp.state() != IBV_QPS_ERR)
    qp.fail_receive(nak_->fault, nak_->uses_a_receive);
}

void Responder::publish_replies() {
  send_replies(std::numeric_limits<std::uint32_t>::max());
  connection_.path->publish();
}

Pause Responder::send_replies(std::uint32_t most) {
  const auto [pause, lost_access_at] = replies_.send(connection_, most);
  if (lost_access_at) reject(*lost_access_at, Fault::bad_rkey, false);
  return pause;
}

// A NAK also acknowledges all before it, so either kind settles the ACK that is owed.
[[gnu::flatten]] bool Responder::send_acknowledge(wire::Psn psn, Syndrome syndrome) {
  if (!send_headers(connection_, {.bth = connection_.bth(Operation::acknowledge, psn),
                                  .aeth = {syndrome, msn_}}))
    return false;
  owes_ack_ = false;
  ++connection_.world.acks_sent;
  connection_.qp.on_receives_acknowledged();
  return true;
}

}  // namespace verbena
