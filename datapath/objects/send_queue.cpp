#include "objects/send_queue.hpp"

#include <array>
#include <utility>

namespace verbena {
namespace {

using wire::Extra;
using wire::Operation;

struct RequestKind {
  Services services = 0;
  Operation operation = Operation::none;
  Extra extra = Extra::none;
  ibv_wc_opcode completes_as{};
  std::uint64_t extended_flag = 0;
};

// Indexed by ibv_wr_opcode.
constexpr auto request_kinds = [] {
  using namespace services;
  using enum Operation;
  constexpr Extra plain = Extra::none;
  constexpr Extra with_imm = Extra::immediate;
  constexpr Extra with_inv = Extra::invalidate;
  std::array<RequestKind, IBV_WR_ATOMIC_WRITE + 1> kinds{};
  // clang-format off
  kinds[IBV_WR_SEND]                 = {all,       send,         plain,    IBV_WC_SEND,         IBV_QP_EX_WITH_SEND};
  kinds[IBV_WR_SEND_WITH_IMM]        = {all,       send,         with_imm, IBV_WC_SEND,         IBV_QP_EX_WITH_SEND_WITH_IMM};
  kinds[IBV_WR_SEND_WITH_INV]        = {reliable,  send,         with_inv, IBV_WC_SEND,         IBV_QP_EX_WITH_SEND_WITH_INV};
  kinds[IBV_WR_RDMA_WRITE]           = {connected, write,        plain,    IBV_WC_RDMA_WRITE,   IBV_QP_EX_WITH_RDMA_WRITE};
  kinds[IBV_WR_RDMA_WRITE_WITH_IMM]  = {connected, write,        with_imm, IBV_WC_RDMA_WRITE,   IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM};
  kinds[IBV_WR_RDMA_READ]            = {reliable,  read,         plain,    IBV_WC_RDMA_READ,    IBV_QP_EX_WITH_RDMA_READ};
  kinds[IBV_WR_ATOMIC_CMP_AND_SWP]   = {reliable,  compare_swap, plain,    IBV_WC_COMP_SWAP,    IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP};
  kinds[IBV_WR_ATOMIC_FETCH_AND_ADD] = {reliable,  fetch_add,    plain,    IBV_WC_FETCH_ADD,    IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
  kinds[IBV_WR_ATOMIC_WRITE]         = {reliable,  atomic_write, plain,    IBV_WC_ATOMIC_WRITE, IBV_QP_EX_WITH_ATOMIC_WRITE};
  kinds[newer::wr_flush]             = {reliable,  flush,        plain,    newer::wc_flush,     newer::qp_ex_with_flush};
  kinds[IBV_WR_BIND_MW]              = {connected, none,         plain,    IBV_WC_BIND_MW,      IBV_QP_EX_WITH_BIND_MW};
  kinds[IBV_WR_LOCAL_INV]            = {connected, none,         with_inv, IBV_WC_LOCAL_INV,    IBV_QP_EX_WITH_LOCAL_INV};
  // clang-format on
  return kinds;
}();

void set_remote(wire::AtomicEth& remote, Operation operation, const ibv_send_wr& request) {
  const auto& [address, compare_add, swap, rkey] = request.wr.atomic;
  const bool swaps = operation == Operation::compare_swap;
  remote.address = address;  // `wr.rdma` and `wr.atomic` both begin with the remote address.
  remote.rkey = wire::Key{is_atomic(operation) ? rkey : request.wr.rdma.rkey};
  remote.swap_or_add = swaps ? swap : compare_add;
  remote.compare = swaps ? compare_add : 0;
}

// The reverse of `flush_request`. Returns false if the range is too long for a RETH.
bool set_flush_target(SendWqe& wqe, const ibv_send_wr& request) {
  const auto& [address, length, kind, rkey] = request.wr.atomic;
  const wire::Feth feth{static_cast<std::uint8_t>(kind), static_cast<wire::Feth::Level>(kind >> 8)};
  wqe.target = FlushTarget{feth, {address, wire::Key{rkey}, static_cast<std::uint32_t>(length)}};
  return feth.level == wire::Feth::Level::region || std::in_range<std::uint32_t>(length);
}

// A bind stores keys and not pointers, because the MW and the MR may both be destroyed before the
// request is executed.
Mw::Bind bind_target(const ibv_send_wr& request) {
  constexpr std::uint32_t low_byte = 0xff;
  const auto& [window, new_key, info] = request.bind_mw;
  return {.window = wire::Key{(window->rkey & ~low_byte) | (new_key & low_byte)},
          .mr = wire::Key{info.mr ? info.mr->lkey : 0},
          .range = {info.addr, info.length},
          .access = info.mw_access_flags};
}

}  // namespace

std::uint64_t SendQueue::operations_of(wire::Service service) {
  std::uint64_t flags = 0;
  for (const RequestKind& kind : request_kinds)
    if (includes(kind.services, service)) flags |= kind.extended_flag;
  return flags;
}

SendQueue::SendQueue(wire::Service service, const QueueSize& wanted, const Limits& limits,
                     const Pd* pd)
    : WorkQueue{wanted,
                {limits.max_qp_wr, limits.max_sge, limits.max_inline_data},
                Pd::memory_of(pd)},
      service_{service},
      protection_{pd ? pd->protection() : Protection{}},
      max_message_size_{limits.max_msg_sz} {}

int SendQueue::post(const ibv_send_wr& request, Posting posting) {
  if (static_cast<std::size_t>(request.opcode) >= request_kinds.size())
    return refuse("the opcode is unknown");
  const RequestKind& kind = request_kinds[request.opcode];
  // An invalid request must get its own error even if the queue is full. In that case the WQE is
  // built in a scratch entry, only to validate it.
  SendWqe& wqe = *new (full() ? &refused_ : &next()) SendWqe;
  wqe.wr_id = request.wr_id;
  wqe.completes_as = kind.completes_as;
  wqe.operation = kind.operation;
  wqe.extra = kind.extra;
  wqe.is_inline = (request.send_flags & IBV_SEND_INLINE) != 0;
  wqe.signaled = (request.send_flags & IBV_SEND_SIGNALED) != 0;
  wqe.solicited = (request.send_flags & IBV_SEND_SOLICITED) != 0;
  wqe.fenced = (request.send_flags & IBV_SEND_FENCE) != 0;
  wqe.extra_value = request.imm_data;
  wqe.srq = wire::Srqn{request.qp_type.xrc.remote_srqn & wire::max_qpn};
  if (!includes(kind.services, service_)) return refuse("this type of QP has no such opcode");
  if (wqe.operation == Operation::flush) [[unlikely]] {
    if (posting != Posting::batch || !set_flush_target(wqe, request))
      return refuse("a FLUSH is posted with ibv_wr_flush, and its range must be under 4 GiB");
  } else if (!set_target(wqe, request, posting)) {
    return refuse("its address handle or window is missing, or is of another PD or type");
  } else if (!wqe.is_local()) {
    if (!has_valid_list(request)) return refuse_list();
    wqe.num_sge = static_cast<std::uint8_t>(request.num_sge);
  }
  const std::span list{request.sg_list, wqe.num_sge};
  if (!set_length(wqe, list))
    return refuse("its length does not fit max_inline_data, max_msg_sz or its opcode");
  if (full()) return refuse_for_room();

  if (wqe.is_inline) {
    std::byte* out = inline_data(tail()).data();
    for (const ibv_sge& sge : list)
      out = std::copy_n(reinterpret_cast<const std::byte*>(sge.addr), sge.length, out);
  } else {
    set_list(tail(), list);
  }
  push_next();
  return 0;
}

bool SendQueue::set_target(SendWqe& wqe, const ibv_send_wr& request, Posting posting) const {
  if (service_ == wire::Service::ud) {
    const auto& [name, qpn, qkey] = request.wr.ud;
    const Ah* ah = name ? static_cast<const AhName*>(name)->object.get() : nullptr;
    if (!ah || ah->pd->protection() != protection_) return false;
    wqe.target = DatagramTarget{ah->destination, wire::Qpn{qpn & wire::max_qpn}, wire::Qkey{qkey}};
  } else if (request.opcode == IBV_WR_BIND_MW) {
    const ibv_mw* window = request.bind_mw.mw;
    if (!window || (window->type == IBV_MW_TYPE_1) != (posting == Posting::type_1_bind))
      return false;
    wqe.target = bind_target(request);
  } else {
    set_remote(*std::get_if<wire::AtomicEth>(&wqe.target), wqe.operation, request);
  }
  return true;
}

bool SendQueue::set_length(SendWqe& wqe, std::span<const ibv_sge> list) const {
  std::uint64_t length = 0;
  for (const ibv_sge& sge : list) length += sge.length;
  wqe.length = is_atomic(wqe.operation) ? atomic_size : static_cast<std::uint32_t>(length);

  // An atomic write's 8 bytes always fit inline, whatever max_inline_data is, because every WQE has
  // room for at least one SGE, which is larger.
  if (wqe.operation == Operation::atomic_write) return length == atomic_size;
  if (wqe.is_inline && (length > max_inline() || needs_reply(wqe.operation))) return false;
  return length <= max_message_size_ && length >= wqe.length;
}

}  // namespace verbena
