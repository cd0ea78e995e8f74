#include "support/verbs.hpp"

#include <chrono>
#include <span>
#include <system_error>

namespace verbena::test {
namespace {

void add_request(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const auto& rdma = wr.wr.rdma;
  const auto& atomic = wr.wr.atomic;
  qp->wr_id = wr.wr_id;
  qp->wr_flags = wr.send_flags & ~IBV_SEND_INLINE;
  switch (wr.opcode) {
    case IBV_WR_SEND: return ibv_wr_send(qp);
    case IBV_WR_SEND_WITH_IMM: return ibv_wr_send_imm(qp, wr.imm_data);
    case IBV_WR_RDMA_WRITE: return ibv_wr_rdma_write(qp, rdma.rkey, rdma.remote_addr);
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return ibv_wr_rdma_write_imm(qp, rdma.rkey, rdma.remote_addr, wr.imm_data);
    case IBV_WR_RDMA_READ: return ibv_wr_rdma_read(qp, rdma.rkey, rdma.remote_addr);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return ibv_wr_atomic_cmp_swp(qp, atomic.rkey, atomic.remote_addr, atomic.compare_add,
                                   atomic.swap);
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return ibv_wr_atomic_fetch_add(qp, atomic.rkey, atomic.remote_addr, atomic.compare_add);
    default: return ibv_wr_local_inv(qp, wr.invalidate_rkey);
  }
}

void add_data(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const std::span sges{wr.sg_list, static_cast<std::size_t>(wr.num_sge)};
  if (!(wr.send_flags & IBV_SEND_INLINE)) {
    if (sges.size() == 1) return ibv_wr_set_sge(qp, sges[0].lkey, sges[0].addr, sges[0].length);
    return ibv_wr_set_sge_list(qp, sges.size(), sges.data());
  }
  std::vector<ibv_data_buf> buffers;
  for (const ibv_sge& sge : sges)
    buffers.push_back({reinterpret_cast<void*>(sge.addr), sge.length});
  if (buffers.size() == 1) return ibv_wr_set_inline_data(qp, buffers[0].addr, buffers[0].length);
  ibv_wr_set_inline_data_list(qp, buffers.size(), buffers.data());
}

}  // namespace

void fail(int error, const char* verb) {
  throw std::system_error{error, std::generic_category(), verb};
}

void check(int error, const char* verb) {
  if (error != 0) fail(error, verb);
}

Owned<ibv_context> open_device() {
  const std::unique_ptr<ibv_device*, decltype(&ibv_free_device_list)> devices{
      ibv_get_device_list(nullptr), ibv_free_device_list};
  if (!devices || !*devices) fail(ENODEV, "ibv_get_device_list");
  return own(ibv_open_device(*devices), "ibv_open_device");
}

Region::Region(ibv_pd* pd, std::size_t size, unsigned access)
    : bytes(size), mr{own(ibv_reg_mr(pd, bytes.data(), size, access), "ibv_reg_mr")} {}

std::uint64_t Region::address(std::size_t offset) const {
  return reinterpret_cast<std::uintptr_t>(bytes.data()) + offset;
}

ibv_sge Region::sge(std::size_t offset, std::size_t length) const {
  return {address(offset), static_cast<std::uint32_t>(length), mr->lkey};
}

ibv_qp_init_attr_ex qp_request(ibv_pd* pd, ibv_cq* cq) {
  return {.send_cq = cq,
          .recv_cq = cq,
          .cap = {.max_send_wr = 64,
                  .max_recv_wr = 64,
                  .max_send_sge = 4,
                  .max_recv_sge = 4,
                  .max_inline_data = 512},
          .qp_type = IBV_QPT_RC,
          .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
          .pd = pd,
          .send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM |
                            IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                            IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                            IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
}

Owned<ibv_qp> create_qp(ibv_qp_init_attr_ex request) {
  return own(ibv_create_qp_ex(request.pd->context, &request), "ibv_create_qp_ex");
}

Address address_of(ibv_qp* qp, int gid_index) {
  Address address{.qpn = qp->qp_num};
  if (ibv_query_gid(qp->context, 1, gid_index, &address.gid) != 0) fail(errno, "ibv_query_gid");
  return address;
}

ibv_qp_attr connection_to(const Address& peer, int gid_index) {
  constexpr std::uint32_t first_psn = 0xfffff0;
  return {.path_mtu = IBV_MTU_1024,
          .rq_psn = first_psn,
          .sq_psn = first_psn,
          .dest_qp_num = peer.qpn,
          .qp_access_flags = all_access,
          .ah_attr = {.grh = {.dgid = peer.gid,
                              .sgid_index = static_cast<std::uint8_t>(gid_index),
                              .hop_limit = 64},
                      .is_global = 1,
                      .port_num = 1},
          .max_rd_atomic = 16,
          .max_dest_rd_atomic = 16,
          .min_rnr_timer = 12,
          .port_num = 1,
          .timeout = 17,
          .retry_cnt = 7,
          .rnr_retry = 7};
}

int move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attr, int mask) {
  attr.qp_state = state;
  return ibv_modify_qp(qp, &attr, mask);
}

void connect(ibv_qp* qp, const ibv_qp_attr& attr) {
  check(move_to(qp, IBV_QPS_INIT, attr, to_init), "ibv_modify_qp to INIT");
  check(move_to(qp, IBV_QPS_RTR, attr, to_rtr), "ibv_modify_qp to RTR");
  check(move_to(qp, IBV_QPS_RTS, attr, to_rts), "ibv_modify_qp to RTS");
}

int post_extended(ibv_qp* qp, const ibv_send_wr* list) {
  ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
  ibv_wr_start(extended);
  for (const ibv_send_wr* wr = list; wr; wr = wr->next) {
    add_request(extended, *wr);
    add_data(extended, *wr);
  }
  return ibv_wr_complete(extended);
}

ibv_wc next_completion(ibv_cq* cq) {
  using Clock = std::chrono::steady_clock;
  for (const auto limit = Clock::now() + std::chrono::minutes{1}; Clock::now() < limit;) {
    ibv_wc completion{};
    const int count = ibv_poll_cq(cq, 1, &completion);
    if (count == 1) return completion;
    check(-count, "ibv_poll_cq");
  }
  fail(ETIMEDOUT, "ibv_poll_cq");
}

}  // namespace verbena::test
