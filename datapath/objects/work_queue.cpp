#include "objects/work_queue.hpp"

#include <cerrno>

#include "objects/limits.hpp"

namespace verbena {
namespace {

using wire::Operation;

constexpr std::uint32_t atomic_size = 8;

Operation operation_of(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM: return Operation::send;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return Operation::write;
    case IBV_WR_RDMA_READ: return Operation::read;
    case IBV_WR_ATOMIC_CMP_AND_SWP: return Operation::compare_swap;
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return Operation::fetch_add;
    default: return Operation::none;
  }
}

SendWqe describe(const ibv_send_wr& request) {
  SendWqe wqe{
      .wr_id = request.wr_id,
      .num_sge = static_cast<std::uint8_t>(request.num_sge),
      .operation = operation_of(request.opcode),
      .with_immediate =
          request.opcode == IBV_WR_SEND_WITH_IMM || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM,
      .is_inline = (request.send_flags & IBV_SEND_INLINE) != 0,
      .signaled = (request.send_flags & IBV_SEND_SIGNALED) != 0,
      .solicited = (request.send_flags & IBV_SEND_SOLICITED) != 0,
      .fenced = (request.send_flags & IBV_SEND_FENCE) != 0,
      .immediate = wire::Immediate{request.imm_data},
  };
  if (is_atomic(wqe.operation)) {
    const auto& atomic = request.wr.atomic;
    const bool swaps = wqe.operation == Operation::compare_swap;
    wqe.rkey = wire::Key{atomic.rkey};
    wqe.remote_address = atomic.remote_addr;
    wqe.swap_or_add = swaps ? atomic.swap : atomic.compare_add;
    wqe.compare = swaps ? atomic.compare_add : 0;
  } else {
    wqe.rkey = wire::Key{request.wr.rdma.rkey};
    wqe.remote_address = request.wr.rdma.remote_addr;
  }
  return wqe;
}

template <class Request>
bool has_valid_list(const Request& request, std::uint32_t max_sge) {
  return static_cast<std::uint32_t>(request.num_sge) <= max_sge &&
         (request.sg_list || request.num_sge == 0);
}

}  // namespace

int SendQueue::post(const ibv_send_wr& request) {
  SendWqe wqe = describe(request);
  if (wqe.operation == Operation::none || !has_valid_list(request, max_sge())) return EINVAL;

  const std::span list{request.sg_list, wqe.num_sge};
  std::uint64_t length = 0;
  for (const ibv_sge& sge : list) length += sge.length;
  if (length > (wqe.is_inline ? max_inline() : limits::max_message_size)) return EINVAL;
  if (wqe.is_inline && is_read_or_atomic(wqe.operation)) return EINVAL;
  if (is_atomic(wqe.operation) && length < atomic_size) return EINVAL;
  if (full()) return ENOMEM;

  wqe.length = is_atomic(wqe.operation) ? atomic_size : static_cast<std::uint32_t>(length);
  if (wqe.is_inline) {
    std::byte* out = inline_data(tail()).data();
    for (const ibv_sge& sge : list)
      out = std::copy_n(reinterpret_cast<const std::byte*>(sge.addr), sge.length, out);
  } else {
    std::ranges::copy(list, room(tail()).begin());
  }
  push(wqe);
  return 0;
}

int ReceiveQueue::post(const ibv_recv_wr& request) {
  if (!has_valid_list(request, max_sge())) return EINVAL;
  if (full()) return ENOMEM;
  std::copy_n(request.sg_list, request.num_sge, room(tail()).begin());
  push({request.wr_id, static_cast<std::uint8_t>(request.num_sge)});
  return 0;
}

}  // namespace verbena
