#include "transport/responder.hpp"

#include <array>
#include <atomic>
#include <limits>

#include "transport/message.hpp"

namespace verbena {
namespace {

using wire::Operation;
using wire::Syndrome;

constexpr std::uint64_t atomic_size = 8;

bool uses_a_receive(const wire::Packet& packet) {
  return packet.info.operation == Operation::send || packet.info.has(wire::part::immdt);
}

unsigned remote_access(Operation operation) {
  if (operation == Operation::write) return IBV_ACCESS_REMOTE_WRITE;
  if (operation == Operation::read) return IBV_ACCESS_REMOTE_READ;
  return is_atomic(operation) ? IBV_ACCESS_REMOTE_ATOMIC : 0;
}

// With the processor's own atomics, so it is atomic against other lanes and the program as well.
std::uint64_t apply_atomic(const wire::Packet& packet, std::byte* target) {
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(target)};
  if (packet.info.operation == Operation::fetch_add)
    return word.fetch_add(packet.atomic.swap_or_add);
  std::uint64_t original = packet.atomic.compare;
  word.compare_exchange_strong(original, packet.atomic.swap_or_add);
  return original;
}

}  // namespace

Responder::Responder(Connection& connection, const ibv_qp_attr& attr)
    : connection_{connection}, expected_psn_{attr.rq_psn}, replies_{attr.max_dest_rd_atomic} {}

void Responder::on_request(const wire::Packet& packet) {
  if (has_failed()) return;
  if (packet.bth.psn.is_behind(expected_psn_)) return on_duplicate(packet);
  if (packet.bth.psn != expected_psn_) return on_gap();

  // Earlier READs see memory as it was before this request, unless the link is too full for them.
  // The specification allows that case, and has the fence for it.
  if (replies_.are_owed() && (packet.info.operation != Operation::read || !replies_.has_room()))
    send_replies(std::numeric_limits<std::uint32_t>::max());
  if (has_failed()) return;

  static constexpr std::array checks{
      &Responder::check_opcode_sequence, &Responder::check_operation_enabled,
      &Responder::check_resources, &Responder::check_length, &Responder::check_memory};
  Request request{packet};
  for (const auto check : checks)
    if (const Fault fault = (this->*check)(request); fault != Fault::none)
      return reject(packet, fault);
  execute(request);
}

Fault Responder::check_opcode_sequence(Request& request) const {
  const wire::OpcodeInfo& info = request.packet.info;
  const Operation under_way = info.is_first() ? Operation::none : info.operation;
  return inbound_.operation == under_way ? Fault::none : Fault::opcode_sequence;
}

Fault Responder::check_operation_enabled(Request& request) const {
  const unsigned needed = remote_access(request.packet.info.operation);
  return (connection_.qp.attr().qp_access_flags & needed) == needed ? Fault::none
                                                                    : Fault::operation_disabled;
}

Fault Responder::check_resources(Request& request) const {
  if (is_read_or_atomic(request.packet.info.operation) && !replies_.has_room())
    return Fault::too_many_reads;
  if (uses_a_receive(request.packet) && connection_.qp.rq().empty())
    return Fault::receiver_not_ready;
  return Fault::none;
}

Fault Responder::check_length(Request& request) const {
  const wire::Packet& packet = request.packet;
  const wire::OpcodeInfo& info = packet.info;
  const std::uint64_t size = packet.payload.size();
  const std::uint64_t so_far = inbound_.received + size;
  const std::uint32_t mtu = connection_.qp.mtu();

  bool sound = info.is_last() ? size <= mtu && (size > 0 || info.is_first()) : size == mtu;
  sound = sound && so_far <= limits::max_message_size;
  if (info.has(wire::part::reth)) sound = sound && packet.reth.length <= limits::max_message_size;
  if (info.operation == Operation::write) {
    const std::uint32_t whole = info.is_first() ? packet.reth.length : inbound_.reth.length;
    sound = sound && (info.is_last() ? so_far == whole : so_far < whole);
  }
  return sound ? Fault::none : Fault::bad_length;
}

// Checks the whole message's range at every packet, as its MR may have gone since the last.
Fault Responder::check_memory(Request& request) const {
  const wire::Packet& packet = request.packet;
  const Operation operation = packet.info.operation;
  if (operation == Operation::send) {
    ReceiveQueue& rq = connection_.qp.rq();
    if (!request.memory.add(connection_, rq.sges(rq.head()), IBV_ACCESS_LOCAL_WRITE))
      return Fault::bad_receive_buffer;
    const bool fits = inbound_.received + packet.payload.size() <= request.memory.size();
    return fits ? Fault::none : Fault::receive_too_short;
  }

  wire::Reth target = packet.info.is_first() ? packet.reth : inbound_.reth;
  if (is_atomic(operation)) {
    if (packet.atomic.address % atomic_size != 0) return Fault::misaligned_atomic;
    target = {packet.atomic.address, packet.atomic.rkey, atomic_size};
  }
  return request.memory.add(connection_, target.rkey, {target.address, target.length},
                            remote_access(operation))
             ? Fault::none
             : Fault::bad_rkey;
}

void Responder::execute(const Request& request) {
  const wire::Packet& packet = request.packet;
  nak_.reset();
  awaiting_retry_ = false;
  if (packet.info.is_last()) ++msn_;

  std::uint32_t psns = 1;
  if (packet.info.operation == Operation::read) {
    psns = packet_count(packet.reth.length, connection_.qp.mtu());
    replies_.add_read(packet, psns, msn_);
  } else if (is_atomic(packet.info.operation)) {
    replies_.add_atomic(packet, apply_atomic(packet, request.memory.data()), msn_);
  } else {
    execute_placement(request);
  }
  expected_psn_ += psns;
}

void Responder::execute_placement(const Request& request) {
  const wire::Packet& packet = request.packet;
  const wire::OpcodeInfo& info = packet.info;
  if (info.is_first()) inbound_ = {info.operation, 0, packet.reth};
  request.memory.scatter(inbound_.received, packet.payload, info.is_last());
  inbound_.received += static_cast<std::uint32_t>(packet.payload.size());

  if (info.is_last() && !uses_a_receive(packet))
    ack_.owe_for_write(connection_.world.now);
  else if (info.is_last() || packet.bth.ack_request)
    ack_.owe_now();
  if (!info.is_last()) return;

  if (uses_a_receive(packet)) {
    ibv_wc completion{
        .opcode = info.operation == Operation::send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
        .byte_len = inbound_.received};
    if (info.has(wire::part::immdt)) {
      completion.imm_data = static_cast<std::uint32_t>(packet.immediate);
      completion.wc_flags = IBV_WC_WITH_IMM;
    }
    connection_.qp.complete_receive(completion, packet.bth.solicited);
  }
  inbound_ = {};
}

// Our answer was lost. It is repeated, and nothing is executed again except to re-read memory.
void Responder::on_duplicate(const wire::Packet& packet) {
  ++connection_.world.counters.duplicate_request;
  if (is_read_or_atomic(packet.info.operation))
    replies_.replay(packet, connection_.qp.mtu());
  else
    ack_.owe_now();
}

void Responder::on_gap() {
  if (std::exchange(awaiting_retry_, true)) return;
  ++connection_.world.counters.out_of_seq_request;
  nak_ = {expected_psn_, Syndrome::nak(wire::NakCode::psn_sequence_error)};
}

void Responder::reject(const wire::Packet& packet, Fault fault) {
  if (fault != Fault::receiver_not_ready)
    return reject(packet.bth.psn, fault,
                  uses_a_receive(packet) || inbound_.operation == Operation::send);
  ++connection_.world.counters.send_rnr_err;
  awaiting_retry_ = true;
  nak_ = {packet.bth.psn, Syndrome::rnr_nak(connection_.qp.attr().min_rnr_timer)};
}

void Responder::reject(wire::Psn psn, Fault fault, bool uses_a_receive) {
  nak_ = {psn, Syndrome::nak(reaction(fault).nak), fault, uses_a_receive};
}

Pause Responder::run() {
  if (const Pause pause = send_replies(turn_length); pause != Pause::idle) return pause;

  if (nak_) {
    if (!send_acknowledge(nak_->psn, nak_->syndrome)) return Pause::blocked;
    if (has_failed()) fail(*nak_);
    nak_.reset();
  } else if (ack_.due() <= connection_.world.now) {
    if (!send_acknowledge(expected_psn_ - 1, Syndrome::ack())) return Pause::blocked;
  }
  return Pause::idle;
}

Pause Responder::send_replies(std::uint32_t most) {
  if (!replies_.are_owed()) return Pause::idle;
  const auto [pause, lost_access_at] = replies_.send(connection_, most);
  if (lost_access_at) reject(*lost_access_at, Fault::bad_rkey, false);
  return pause;
}

// A NAK also acknowledges all before it, so either kind settles the ACK that is owed.
bool Responder::send_acknowledge(wire::Psn psn, Syndrome syndrome) {
  if (!send_headers(connection_, {.bth = connection_.bth(wire::Opcode::rc_acknowledge, psn),
                                  .aeth = {syndrome, msn_}}))
    return false;
  ack_.on_sent();
  return true;
}

void Responder::fail(const Nak& nak) {
  Qp& qp = connection_.qp;
  qp.enter_error();
  if (nak.uses_a_receive && !qp.rq().empty())
    qp.complete_receive({.status = reaction(nak.fault).receive_status, .opcode = IBV_WC_RECV});
  else
    qp.raise(reaction(nak.fault).event);
}

}  // namespace verbena
