#include "transport/responder.hpp"

#include <algorithm>

#include "wire/frame.hpp"

namespace verbena {
namespace {

using wire::Operation;

// On RoCE, adapters report the kind of a datagram's header in place of a service level.
std::uint8_t packet_type(const wire::Route& route) { return route.source.is_ipv4() ? 2 : 1; }

}  // namespace

unsigned Responder::remote_access(Operation operation, wire::Feth feth) {
  if (operation == Operation::send) return 0;
  if (operation == Operation::flush)
    return (feth.placement & wire::Feth::global ? newer::access_flush_global : 0) |
           (feth.placement & wire::Feth::persistent ? newer::access_flush_persistent : 0);
  if (operation == Operation::read) return IBV_ACCESS_REMOTE_READ;
  return is_atomic(operation) ? IBV_ACCESS_REMOTE_ATOMIC : IBV_ACCESS_REMOTE_WRITE;
}

ResponderState Responder::Request::fail(TransportError found) {
  error = found;
  if (found == TransportError::no_receive) return State::err_rnr;
  return found == TransportError::bad_receive_buffer ? State::err_malformed_wqe
                                                     : State::err_bad_request;
}

ResponderState Responder::check_op_seq(Request& request) const {
  const wire::OpcodeInfo& info = request.info;
  const Operation continued = info.is_first() ? Operation::none : info.operation;
  const bool changes_srq =
      info.has(wire::part::xrceth) && !info.is_first() && request.packet.srq != message_.srq;
  if (message_.operation != continued || changes_srq) [[unlikely]]
    return request.fail(TransportError::opcode_sequence);
  return State::check_op_valid;
}

ResponderState Responder::check_op_valid(Request& request) {
  const wire::Packet& packet = request.packet;
  if (request.info.has(wire::part::deth) && packet.deth.qkey != wire::Qkey{qp_.attr().qkey})
    return request.fail(TransportError::bad_qkey);
  if (request.info.has(wire::part::xrceth) && !select_xrc_srq(packet.srq))
    return request.fail(TransportError::bad_srq);
  const unsigned needed = remote_access(request.info.operation, packet.feth);
  if ((qp_.attr().qp_access_flags & needed) != needed) [[unlikely]]
    return request.fail(TransportError::operation_disabled);
  return State::check_resource;
}

ResponderState Responder::check_receive(Request& request) {
  if (uses_a_receive(request.info) && !qp_.claim_receive()) [[unlikely]]
    return request.fail(TransportError::no_receive);
  return State::check_length;
}

// Every packet but the last must carry exactly one MTU, and a WRITE must add up to its RETH.
ResponderState Responder::check_length(Request& request) const {
  const wire::Packet& packet = request.packet;
  const wire::OpcodeInfo& info = request.info;
  const std::uint64_t size = packet.payload.size();
  const std::uint64_t so_far = message_.received + size;
  const std::uint32_t mtu = tasks_.mtu();
  const std::uint32_t most = tasks_.context.objects.limits.max_msg_sz;

  bool is_valid = info.is_last() ? size <= mtu && (size > 0 || info.is_first()) : size == mtu;
  is_valid = is_valid && so_far <= most;
  if (info.has(wire::part::reth) && info.operation != Operation::flush)
    is_valid = is_valid && packet.reth.length <= most;
  if (info.operation == Operation::write) {
    const std::uint32_t whole = info.is_first() ? packet.reth.length : message_.reth.length;
    is_valid = is_valid && (info.is_last() ? so_far == whole : so_far < whole);
  }
  if (info.operation == Operation::atomic_write)
    is_valid = is_valid && size == atomic_size && packet.reth.length == atomic_size;
  if (!is_valid) [[unlikely]]
    return request.fail(TransportError::bad_length);
  return State::check_rkey;
}

// The key is looked up again for every packet, as its MR may have been deregistered since the last.
ResponderState Responder::check_rkey(Request& request) {
  const wire::Packet& packet = request.packet;
  const Operation operation = request.info.operation;
  if (operation == Operation::send) return check_receive_buffer(request);
  const unsigned needed = remote_access(operation, packet.feth);
  if (operation == Operation::flush)
    return request.memory.add_flushed(qp_.accessor(), packet.reth, packet.feth.level, needed)
               ? State::execute
               : request.fail(TransportError::bad_rkey);

  const wire::Reth word{packet.atomic.address, packet.atomic.rkey, atomic_size};
  const wire::Reth& range = request.info.is_first() ? packet.reth : message_.reth;
  const wire::Reth& target = is_atomic(operation) ? word : range;
  const bool needs_word = is_atomic(operation) || operation == Operation::atomic_write;
  if (needs_word && target.address % atomic_size != 0)
    return request.fail(TransportError::misaligned_atomic);
  if (!request.memory.add_remote(qp_.accessor(), target, needed)) [[unlikely]]
    return request.fail(TransportError::bad_rkey);
  // A zero-based key can start anywhere, so an aligned address need not be an aligned word.
  if (needs_word && !request.memory.is_aligned_word())
    return request.fail(TransportError::misaligned_atomic);
  return State::execute;
}

// As in rxe, only the bytes that the message reaches must lie in an MR. They nearly always do
// because the whole receive does.
ResponderState Responder::check_receive_buffer(Request& request) {
  const Protection protection = qp_.receive_protection();
  const auto sges = qp_.rq().sges(qp_.rq().head());
  const std::uint64_t start = request.route ? sizeof(wire::Grh) : message_.received;
  const std::uint64_t end = start + request.packet.payload.size();
  if (!request.memory.add_local(protection, sges, IBV_ACCESS_LOCAL_WRITE) &&
      !request.memory.assign_prefix(protection, sges, end, IBV_ACCESS_LOCAL_WRITE)) [[unlikely]]
    return request.fail(TransportError::bad_receive_buffer);
  if (end > request.memory.size()) [[unlikely]]
    return request.fail(TransportError::receive_too_short);
  return State::execute;
}

bool Responder::select_xrc_srq(wire::Srqn number) {
  if (qp_.srq() && qp_.srq()->number() == number) return true;
  Objects& objects = tasks_.context.objects;
  Ref<Srq> srq = objects.srqs.find(objects.srq_numbers.find(static_cast<std::uint32_t>(number)));
  if (!srq || srq->domain() != qp_.domain()) return false;
  if (const Srq* previous = qp_.srq())
    tasks_.note("drops SRQ {:#x}", static_cast<std::uint32_t>(previous->number()));
  tasks_.note("takes SRQ {:#x}", static_cast<std::uint32_t>(number));
  qp_.select_xrc_srq(std::move(srq));
  return true;
}

ResponderState Responder::copy_payload(Request& request) {
  const wire::Packet& packet = request.packet;
  const wire::OpcodeInfo& info = request.info;
  // A copy fails only where the program has unmapped registered memory.
  const TransportError unmapped = info.operation == Operation::send
                                      ? TransportError::bad_receive_buffer
                                      : TransportError::bad_rkey;
  if (info.is_first()) {
    message_.operation = info.operation;
    message_.received = 0;
    message_.srq = packet.srq;
    if (!info.is_last()) message_.reth = packet.reth;
  }

  if (request.route) {
    if (!copy_grh(packet, *request.route, request.memory)) return request.fail(unmapped);
    message_.received = sizeof(wire::Grh);
  }
  const bool ends_a_write = info.operation == Operation::write && info.is_last();
  if (!(ends_a_write ? copy_end_of_write(request)
                     : request.memory.scatter(message_.received, packet.payload, info.is_last())))
      [[unlikely]]
    return request.fail(unmapped);
  message_.received += static_cast<std::uint32_t>(packet.payload.size());
  if (!info.is_last()) return State::acknowledge;

  if (info.has(wire::part::ieth) &&
      !tasks_.context.keys.invalidate(qp_.accessor(), packet.invalidate))
    return request.fail(TransportError::bad_invalidate);
  if (uses_a_receive(info)) return State::complete;
  message_ = {};
  return State::acknowledge;
}

bool Responder::has_grh(const wire::Packet& datagram) const {
  return !tasks_.context.is_infiniband || !datagram.deth.addressing.has(wire::IbAddressing::no_grh);
}

// The first 40 bytes of the receive are used up even if the datagram has no GRH.
bool Responder::copy_grh(const wire::Packet& packet, const wire::Route& route,
                         const ScatterList& memory) const {
  if (!has_grh(packet)) return true;
  const auto size =
      packet_size(packet.bth.opcode, static_cast<std::uint32_t>(packet.payload.size()));
  const wire::Grh grh = tasks_.context.is_infiniband
                            ? infiniband_grh_of(route, packet.deth.addressing, size)
                            : grh_of(route, size);
  return memory.scatter(0, grh, false);
}

// On a reliable QP the program sees the completion only once the link has sent the ACK.
ResponderState Responder::complete(const Request& request) {
  tasks_.note("completes wr_id {}", qp_.rq().front().wr_id);
  tasks_.count(&Count::rdma_recvs);
  qp_.complete_receive([&](ibv_wc& completion) { fill_completion(request, completion); },
                       request.packet.bth.solicited);
  message_ = {};
  return State::acknowledge;
}

// A program may poll the last word of a WRITE, and exit as soon as it changes. So the receipt is
// written first. Only a requester whose peer has died ever reads it.
bool Responder::copy_end_of_write(const Request& request) const {
  const Bytes payload = request.packet.payload;
  const std::size_t body = payload.size() - std::min<std::size_t>(payload.size(), atomic_size);
  if (body != 0 && !request.memory.scatter(message_.received, payload.first(body), false))
    return false;
  tasks_.path->leave_receipt(qp_.number(), request.packet.bth.psn);
  return request.memory.scatter(message_.received + body, payload.subspan(body), true);
}

void Responder::fill_completion(const Request& request, ibv_wc& completion) const {
  const wire::Packet& packet = request.packet;
  if (request.info.operation != Operation::send) completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  completion.byte_len = message_.received;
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
    if (has_grh(packet)) completion.wc_flags |= IBV_WC_GRH;
    completion.sl = packet_type(*request.route);
  }
  if (tasks_.context.is_infiniband) [[unlikely]]
    fill_local_route(packet, request.route, completion);
}

void Responder::fill_local_route(const wire::Packet& packet, const wire::Route* route,
                                 ibv_wc& completion) const {
  completion.slid = qp_.attr().ah_attr.dlid;
  completion.sl = qp_.attr().ah_attr.sl;
  if (!route) return;
  const wire::IbAddressing addressing = packet.deth.addressing;
  completion.slid = static_cast<std::uint16_t>(
      addressing.has(wire::IbAddressing::by_lid) ? lid_of(route->source) : wire::Lid::none);
  completion.sl = addressing.bits & wire::IbAddressing::service_level;
}

}  // namespace verbena
