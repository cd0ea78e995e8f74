#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <vector>

// What every verbs program needs, written against the stock library alone.

namespace verbena::test {

struct Destroy {
  void operator()(ibv_context* context) const { ibv_close_device(context); }
  void operator()(ibv_pd* pd) const { ibv_dealloc_pd(pd); }
  void operator()(ibv_mr* mr) const { ibv_dereg_mr(mr); }
  void operator()(ibv_comp_channel* channel) const { ibv_destroy_comp_channel(channel); }
  void operator()(ibv_cq* cq) const { ibv_destroy_cq(cq); }
  void operator()(ibv_qp* qp) const { ibv_destroy_qp(qp); }
};

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

// Both throw a std::system_error.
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

// For an RC QP that takes both posting APIs.
ibv_qp_init_attr_ex qp_request(ibv_pd* pd, ibv_cq* cq);
Owned<ibv_qp> create_qp(ibv_qp_init_attr_ex request);

struct Address {
  ibv_gid gid;
  std::uint32_t qpn;
};
Address address_of(ibv_qp* qp, int gid_index = 1);

inline constexpr int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
inline constexpr int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
inline constexpr int to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

// The attributes for all three steps. The first PSN is just short of the wrap.
ibv_qp_attr connection_to(const Address& peer, int gid_index = 1);
int move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr attr = {}, int mask = IBV_QP_STATE);
void connect(ibv_qp* qp, const ibv_qp_attr& attr);

// Posts a list through ibv_wr_*, and returns what ibv_wr_complete does.
int post_extended(ibv_qp* qp, const ibv_send_wr* list);

// Throws if none comes within a minute.
ibv_wc next_completion(ibv_cq* cq);

}  // namespace verbena::test
