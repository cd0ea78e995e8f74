#include "support/verbs.hpp"

#include <array>
#include <chrono>
#include <cstring>
#include <span>
#include <string_view>
#include <system_error>

#include "base/newer_verbs.hpp"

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
    case IBV_WR_ATOMIC_WRITE:
      return ibv_wr_atomic_write(qp, rdma.rkey, rdma.remote_addr,
                                 reinterpret_cast<const void*>(wr.sg_list->addr));
    case IBV_WR_SEND_WITH_INV: return ibv_wr_send_inv(qp, wr.invalidate_rkey);
    case IBV_WR_BIND_MW:
      return ibv_wr_bind_mw(qp, wr.bind_mw.mw, wr.bind_mw.rkey, &wr.bind_mw.bind_info);
    default: return ibv_wr_local_inv(qp, wr.invalidate_rkey);
  }
}

void add_address(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const auto& [ah, qpn, qkey] = wr.wr.ud;
  if (qp->qp_base.qp_type == IBV_QPT_UD) ibv_wr_set_ud_addr(qp, ah, qpn, qkey);
  if (qp->qp_base.qp_type == IBV_QPT_XRC_SEND) ibv_wr_set_xrc_srqn(qp, wr.qp_type.xrc.remote_srqn);
}

void add_data(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  if (wr.opcode == IBV_WR_ATOMIC_WRITE || wr.opcode == IBV_WR_BIND_MW ||
      wr.opcode == IBV_WR_LOCAL_INV)
    return;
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
  ibv_device* chosen = *devices;  // verbena0 is preferred, if the host has other devices too.
  for (ibv_device** device = devices.get(); *device; ++device)
    if (std::string_view{(*device)->name} == "verbena0") chosen = *device;
  return own(ibv_open_device(chosen), "ibv_open_device");
}

Region::Region(ibv_pd* pd, std::size_t size, unsigned access)
    : bytes(size), mr{own(ibv_reg_mr(pd, bytes.data(), size, access), "ibv_reg_mr")} {}

std::uint64_t Region::address(std::size_t offset) const {
  return reinterpret_cast<std::uintptr_t>(bytes.data()) + offset;
}

ibv_sge Region::sge(std::size_t offset, std::size_t length) const {
  return {address(offset), static_cast<std::uint32_t>(length), mr->lkey};
}

ibv_qp_init_attr_ex qp_request(ibv_pd* pd, ibv_cq* cq, ibv_qp_type type, ibv_srq* srq) {
  std::uint64_t operations = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  if (type != IBV_QPT_UD)
    operations |= IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
                  IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV;
  if (type != IBV_QPT_UD && type != IBV_QPT_UC)
    operations |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_ATOMIC_WRITE |
                  IBV_QP_EX_WITH_SEND_WITH_INV;
  return {.send_cq = cq,
          .recv_cq = cq,
          .srq = srq,
          .cap = {.max_send_wr = 64,
                  .max_recv_wr = 64,
                  .max_send_sge = 4,
                  .max_recv_sge = 5,
                  .max_inline_data = 512},
          .qp_type = type,
          .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
          .pd = pd,
          .send_ops_flags = operations};
}

Owned<ibv_qp> create_qp(ibv_qp_init_attr_ex request) {
  return own(ibv_create_qp_ex(request.pd->context, &request), "ibv_create_qp_ex");
}

ibv_xrcd* open_xrcd(ibv_context* context, int fd, int flags) {
  ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd, flags};
  return ibv_open_xrcd(context, &request);
}

Owned<ibv_srq> create_xrc_srq(ibv_pd* pd, ibv_xrcd* xrcd, ibv_cq* cq) {
  ibv_srq_init_attr_ex request{.attr = {.max_wr = 64, .max_sge = 4},
                               .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                            IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                               .srq_type = IBV_SRQT_XRC,
                               .pd = pd,
                               .xrcd = xrcd,
                               .cq = cq};
  return own(ibv_create_srq_ex(pd->context, &request), "ibv_create_srq_ex");
}

Owned<ibv_qp> create_xrc_receive_qp(ibv_xrcd* xrcd) {
  ibv_qp_init_attr_ex request{
      .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = xrcd};
  return own(ibv_create_qp_ex(xrcd->context, &request), "ibv_create_qp_ex");
}

std::uint32_t number_of(ibv_srq* srq) {
  std::uint32_t number = 0;
  check(ibv_get_srq_num(srq, &number), "ibv_get_srq_num");
  return number;
}

Owned<ibv_ah> create_ah(ibv_pd* pd, const ibv_gid& to, int gid_index) {
  ibv_ah_attr address = connection_to({to}, gid_index).ah_attr;
  return own(ibv_create_ah(pd, &address), "ibv_create_ah");
}

Address address_of(ibv_qp* qp, int gid_index) {
  Address address{.qpn = qp->qp_num};
  if (ibv_query_gid(qp->context, 1, gid_index, &address.gid) != 0) fail(errno, "ibv_query_gid");
  return address;
}

ibv_qp_attr connection_to(const Address& peer, int gid_index) {
  constexpr std::uint32_t first_psn = 0xfffff0;
  return {.path_mtu = IBV_MTU_1024,
          .qkey = common_qkey,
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
  std::array masks{to_init, to_rtr, to_rts};
  if (qp->qp_type == IBV_QPT_UC)
    masks = {to_init, to_rtr & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
             IBV_QP_STATE | IBV_QP_SQ_PSN};
  if (qp->qp_type == IBV_QPT_UD)
    masks = {(to_init & ~IBV_QP_ACCESS_FLAGS) | IBV_QP_QKEY, IBV_QP_STATE,
             IBV_QP_STATE | IBV_QP_SQ_PSN};
  check(move_to(qp, IBV_QPS_INIT, attr, masks[0]), "ibv_modify_qp to INIT");
  check(move_to(qp, IBV_QPS_RTR, attr, masks[1]), "ibv_modify_qp to RTR");
  check(move_to(qp, IBV_QPS_RTS, attr, masks[2]), "ibv_modify_qp to RTS");
}

ibv_qp_attr query(ibv_qp* qp) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  check(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init), "ibv_query_qp");
  return attr;
}

int post_extended(ibv_qp* qp, const ibv_send_wr* list) {
  ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
  ibv_wr_start(extended);
  for (const ibv_send_wr* wr = list; wr; wr = wr->next) {
    add_request(extended, *wr);
    add_address(extended, *wr);
    add_data(extended, *wr);
  }
  return ibv_wr_complete(extended);
}

Owned<ibv_qp> create_flushing_qp(ibv_pd* pd, ibv_cq* cq) {
  ibv_qp_init_attr_ex request = qp_request(pd, cq);
  request.send_ops_flags |= newer::qp_ex_with_flush;
  return create_qp(request);
}

// The headers of release 44 lack wr_flush, which comes right after wr_atomic_write.
int post_flush(ibv_qp* qp, const Flush& flush) {
  ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
  void (*wr_flush)(ibv_qp_ex*, std::uint32_t, std::uint64_t, std::size_t, std::uint8_t,
                   std::uint8_t) = nullptr;
  std::memcpy(&wr_flush,
              reinterpret_cast<std::byte*>(extended) + offsetof(ibv_qp_ex, wr_atomic_write) +
                  sizeof wr_flush,
              sizeof wr_flush);
  ibv_wr_start(extended);
  extended->wr_id = 0;
  extended->wr_flags = IBV_SEND_SIGNALED;
  wr_flush(extended, flush.rkey, flush.address, flush.length, flush.placement, flush.level);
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
