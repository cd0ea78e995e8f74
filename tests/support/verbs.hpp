#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <vector>

// Helpers for test programs that use verbs. They depend only on the stock libibverbs.

namespace verbena::test {

struct Destroy {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
  void operator()(ibv_cq_ex* cq) const { ibv_destroy_cq(ibv_cq_ex_to_cq(cq)); }
  void operator()(ibv_srq* srq) const { ibv_destroy_srq(srq); }
  void operator()(ibv_ah* ah) const { ibv_destroy_ah(ah); }
  void operator()(ibv_mw* mw) const { ibv_dealloc_mw(mw); }
  void operator()(ibv_dm* dm) const { ibv_free_dm(dm); }
  void operator()(ibv_td* td) const { ibv_dealloc_td(td); }
  void operator()(ibv_xrcd* xrcd) const { ibv_close_xrcd(xrcd); }
};

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

// Both throw a std::system_error, but `check` does so only if `error` is not 0.
[[noreturn]] void fail(int error, const char* verb);
void check(int error, const char* verb);

template <class T>
Owned<T> own(T* object, const char* verb) {
  if (!object) fail(errno, verb);
  return Owned<T>{object};
}

inline constexpr unsigned all_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

Owned<ibv_context> open_device();

struct Region {
  Region(ibv_pd* pd, std::size_t size, unsigned access = all_access);

  std::uint64_t address(std::size_t offset = 0) const;
  ibv_sge sge(std::size_t offset, std::size_t length) const;

  std::vector<std::uint8_t> bytes;
  Owned<ibv_mr> mr;
};

// Returns the attributes of a QP that supports both ibv_post_send and ibv_wr_*, with every
// operation that its type allows.
ibv_qp_init_attr_ex qp_request(ibv_pd* pd, ibv_cq* cq, ibv_qp_type type = IBV_QPT_RC,
                               ibv_srq* srq = nullptr);
Owned<ibv_qp> create_qp(ibv_qp_init_attr_ex request);

// Returns null, with errno set, on failure.
ibv_xrcd* open_xrcd(ibv_context* context, int fd = -1, int flags = O_CREAT);
Owned<ibv_srq> create_xrc_srq(ibv_pd* pd, ibv_xrcd* xrcd, ibv_cq* cq);
Owned<ibv_qp> create_xrc_receive_qp(ibv_xrcd* xrcd);
std::uint32_t number_of(ibv_srq* srq);

struct Address {
  ibv_gid gid;
  std::uint32_t qpn;
};
Address address_of(ibv_qp* qp, int gid_index = 1);

inline constexpr std::uint32_t common_qkey = 0x11111111;
Owned<ibv_ah> create_ah(ibv_pd* pd, const ibv_gid& to, int gid_index = 1);

// The attribute masks for the transitions of an RC QP.
inline constexpr int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
inline constexpr int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
inline constexpr int to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

// Returns the attributes for INIT, RTR and RTS. The first PSN is just below the 24-bit wraparound.
ibv_qp_attr connection_to(const Address& peer, int gid_index = 1);
int move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attr = {}, int mask = IBV_QP_STATE);
// Takes a QP of any type to RTS.
void connect(ibv_qp* qp, const ibv_qp_attr& attr);

ibv_qp_attr query(ibv_qp* qp);

// Posts a list through ibv_wr_*, and returns what ibv_wr_complete does.
int post_extended(ibv_qp* qp, const ibv_send_wr* list);

// Creates an RC QP that can post FLUSHes, which needs rdma-core 45.
Owned<ibv_qp> create_flushing_qp(ibv_pd* pd, ibv_cq* cq);
// The arguments of ibv_wr_flush, with the values of ibv_placement_type and ibv_selectivity_level.
struct Flush {
  static constexpr std::uint8_t global = 1;
  static constexpr std::uint8_t persistent = 2;
  static constexpr std::uint8_t whole_mr = 1;

  std::uint32_t rkey = 0;
  std::uint64_t address = 0;
  std::size_t length = 0;
  std::uint8_t placement = global;
  std::uint8_t level = 0;
};
// Posts a signaled FLUSH, and returns what ibv_wr_complete does.
int post_flush(ibv_qp* qp, const Flush& flush);

// Polls for one completion. Throws if none arrives within a minute.
ibv_wc next_completion(ibv_cq* cq);

}  // namespace verbena::test
