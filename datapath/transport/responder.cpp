#include "transport/responder.hpp"

#include <algorithm>

#include "wire/frame.hpp"

namespace verbena {
namespace {

using wire::Operation;

// On RoCE, adapters report the kind of a datagram's header in place of a service level.
std::uint8_t packet_type(const wire::Route& route) { return route.source.is_ipv4() ? 2 : 1; }

}  // namespace

unsigned Executor::remote_access(Operation operation) {
  if (operation == Operation::send) return 0;
  if (operation == Operation::read) return IBV_ACCESS_REMOTE_READ;
  return is_atomic(operation) ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_WRITE;
}

Fault Executor::check(Request& request) {
  Fault fault = check_opcode_sequence(request);
  if (is_sound(fault)) fault = check_target(request);
  if (is_sound(fault)) fault = check_resources(request);
  if (is_sound(fault)) fault = check_length(request);
  if (is_sound(fault)) fault = check_memory(request);
  return fault;
}

Fault Executor::check_opcode_sequence(const Request& request) const {
  const wire::OpcodeInfo& info = request.info;
  const Operation under_way = info.is_first() ? Operation::none : info.operation;
  const bool changes_srq =
      info.has(wire::part::xrceth) && !info.is_first() && request.packet.srq != inbound_.srq;
  return inbound_.operation == under_way && !changes_srq ? Fault::none : Fault::opcode_sequence;
}

Fault Executor::check_target(const Request& request) {
  const wire::Packet& packet = request.packet;
  if (request.info.has(wire::part::deth) && packet.deth.qkey != wire::Qkey{qp_.attr().qkey})
    return Fault::bad_qkey;
  if (request.info.has(wire::part::xrceth) && !select_xrc_srq(packet.srq)) return Fault::bad_srq;
  const unsigned needed = remote_access(request.info.operation);
  return (qp_.attr().qp_access_flags & needed) == needed ? Fault::none : Fault::operation_disabled;
}

Fault Executor::check_resources(const Request& request) {
  if (!request.has_reply_room) return Fault::too_many_reads;
  return !uses_a_receive(request.info) || qp_.claim_receive() ? Fault::none : Fault::no_receive;
}

Fault Executor::check_length(const Request& request) const {
  const wire::Packet& packet = request.packet;
  const wire::OpcodeInfo& info = request.info;
  const std::uint64_t size = packet.payload.size();
  const std::uint64_t so_far = inbound_.received + size;
  const std::uint32_t mtu = connection_.mtu();
  const std::uint32_t most = connection_.world.objects.limits.max_msg_sz;

  bool sound = info.is_last() ? size <= mtu && (size > 0 || info.is_first()) : size == mtu;
  sound = sound && so_far <= most;
  if (info.has(wire::part::reth)) sound = sound && packet.reth.length <= most;
  if (info.operation == Operation::write) {
    const std::uint32_t whole = info.is_first() ? packet.reth.length : inbound_.reth.length;
    sound = sound && (info.is_last() ? so_far == whole : so_far < whole);
  }
  if (info.operation == Operation::atomic_write)
    sound = sound && size == atomic_size && packet.reth.length == atomic_size;
  return sound ? Fault::none : Fault::bad_length;
}

// Checks the whole message's range at every packet, as its MR may have gone since the last.
Fault Executor::check_memory(Request& request) {
  const wire::Packet& packet = request.packet;
  const Operation operation = request.info.operation;
  if (operation == Operation::send) {
    ReceiveQueue& rq = qp_.rq();
    if (!request.memory.add_local(qp_.receive_protection(), rq.sges(rq.head()),
                                  IBV_ACCESS_LOCAL_WRITE))
      return Fault::bad_receive_buffer;
    const std::uint64_t start = request.route ? sizeof(wire::Grh) : inbound_.received;
    return start + packet.payload.size() <= request.memory.size() ? Fault::none
                                                                  : Fault::receive_too_short;
  }

  const wire::Reth word{packet.atomic.address, packet.atomic.rkey, atomic_size};
  const wire::Reth& range = request.info.is_first() ? packet.reth : inbound_.reth;
  const wire::Reth& target = is_atomic(operation) ? word : range;
  const bool needs_word = is_atomic(operation) || operation == Operation::atomic_write;
  if (needs_word && target.address % atomic_size != 0) return Fault::misaligned_atomic;
  if (!request.memory.add_remote(qp_.accessor(), target, remote_access(operation)))
    return Fault::bad_rkey;
  // A zero-based key can start anywhere, so an aligned address need not be an aligned word.
  return !needs_word || request.memory.is_aligned_word() ? Fault::none : Fault::misaligned_atomic;
}

bool Executor::select_xrc_srq(wire::Srqn number) {
  if (qp_.srq() && qp_.srq()->number() == number) return true;
  Objects& objects = connection_.world.objects;
  Ref<Srq> srq = objects.srqs.find(objects.srq_numbers.find(static_cast<std::uint32_t>(number)));
  if (!srq || srq->domain() != qp_.domain()) return false;
  qp_.select_xrc_srq(std::move(srq));
  return true;
}

Fault Executor::place(const Request& request) {
  const wire::Packet& packet = request.packet;
  const wire::OpcodeInfo& info = request.info;
  const Fault hole =
      info.operation == Operation::send ? Fault::bad_receive_buffer : Fault::bad_rkey;
  if (info.is_first()) {
    inbound_.operation = info.operation;
    inbound_.received = 0;
    inbound_.srq = packet.srq;
    if (!info.is_last()) inbound_.reth = packet.reth;
  }

  if (request.route) {
    const auto size =
        packet_size(packet.bth.opcode, static_cast<std::uint32_t>(packet.payload.size()));
    if (!request.memory.scatter(0, grh_of(*request.route, size), false)) return hole;
    inbound_.received = sizeof(wire::Grh);
  }
  const bool ends_a_write = info.operation == Operation::write && info.is_last();
  if (!(ends_a_write ? end_write(request)
                     : request.memory.scatter(inbound_.received, packet.payload, info.is_last())))
    return hole;
  inbound_.received += static_cast<std::uint32_t>(packet.payload.size());
  if (!info.is_last()) return Fault::none;

  if (info.has(wire::part::ieth) &&
      !connection_.world.keys.invalidate(qp_.accessor(), packet.invalidate))
    return Fault::bad_invalidate;
  if (uses_a_receive(info))
    qp_.complete_receive([=, this](ibv_wc& wc) { describe(request, wc); }, packet.bth.solicited);
  inbound_ = {};
  return Fault::none;
}

// A program may watch the last word, and leave the moment that it changes. So the receipt comes
// just before that one store. Only a requester whose peer has died ever reads it.
bool Executor::end_write(const Request& request) const {
  const Bytes payload = request.packet.payload;
  const std::size_t body = payload.size() - std::min<std::size_t>(payload.size(), atomic_size);
  if (body != 0 && !request.memory.scatter(inbound_.received, payload.first(body), false))
    return false;
  connection_.path->leave_receipt(qp_.number(), request.packet.bth.psn);
  return request.memory.scatter(inbound_.received + body, payload.subspan(body), true);
}

void Executor::describe(const Request& request, ibv_wc& completion) const {
  const wire::Packet& packet = request.packet;
  if (request.info.operation != Operation::send) completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  completion.byte_len = inbound_.received;
  completion.src_qp = qp_.attr().dest_qp_num;
  if (request.info.has(wire::part::immdt)) {
    completion.imm_data = static_cast<std::uint32_t>(packet.immediate);
    completion.wc_flags = IBV_WC_WITH_IMM;
  } else if (request.info.has(wire::part::ieth)) {
    completion.invalidated_rkey = static_cast<std::uint32_t>(packet.invalidate);
    completion.wc_flags = IBV_WC_WITH_INV;
  }
  if (request.route) {
    completion.src_qp = static_cast<std::uint32_t>(packet.deth.source);
    completion.wc_flags |= IBV_WC_GRH;
    completion.sl = packet_type(*request.route);
  }
}

}  // namespace verbena
