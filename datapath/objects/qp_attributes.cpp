#include "objects/qp_attributes.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "objects/names.hpp"
#include "objects/services.hpp"
#include "wire/headers.hpp"

namespace verbena {
namespace {

struct Transition {
  ibv_qp_state from;
  ibv_qp_state to;
  unsigned required;
  unsigned optional;
};

constexpr unsigned for_init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY;
constexpr unsigned for_path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr unsigned for_responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr unsigned for_requester =
    IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
constexpr unsigned while_sending = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_QKEY |
                                   IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE;

// One table serves all QP types: each type uses only the attributes that `attributes_of` gives it.
// Besides these transitions, any state can go to RESET, and any but RESET to ERR, with no
// attributes.
constexpr std::array transitions{
    Transition{IBV_QPS_RESET, IBV_QPS_INIT, for_init, 0},
    Transition{IBV_QPS_INIT, IBV_QPS_INIT, 0, for_init},
    Transition{IBV_QPS_INIT, IBV_QPS_RTR, for_path | for_responder, for_init & ~IBV_QP_PORT},
    Transition{IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | for_requester, while_sending},
    Transition{IBV_QPS_RTS, IBV_QPS_RTS, 0, while_sending},
    Transition{IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
    Transition{IBV_QPS_SQD, IBV_QPS_SQD, 0,
               for_init | IBV_QP_AV | for_responder | for_requester | IBV_QP_PATH_MIG_STATE},
    Transition{IBV_QPS_SQD, IBV_QPS_RTS, 0, while_sending},
    Transition{IBV_QPS_SQE, IBV_QPS_RTS, 0, while_sending},
};

unsigned attributes_of(ibv_qp_type type) {
  constexpr unsigned common = IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_PKEY_INDEX |
                              IBV_QP_PORT | IBV_QP_SQ_PSN;
  constexpr unsigned connected = common | IBV_QP_ACCESS_FLAGS | IBV_QP_PATH_MIG_STATE | for_path;
  switch (type) {
    case IBV_QPT_UD: return common | IBV_QP_QKEY;
    case IBV_QPT_UC: return connected;
    case IBV_QPT_XRC_SEND: return connected | for_requester;
    case IBV_QPT_XRC_RECV: return connected | for_responder | IBV_QP_TIMEOUT;
    default: return connected | for_requester | for_responder;
  }
}

Transition find_transition(ibv_qp_state from, ibv_qp_state to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return {from, to, 0, 0};
  const auto* found = std::ranges::find_if(
      transitions, [&](const Transition& row) { return row.from == from && row.to == to; });
  if (found == transitions.end())
    throw Refusal{EINVAL, "a QP cannot go from {} to {}; the way is RESET, INIT, RTR, RTS",
                  name_of(from), name_of(to)};
  return *found;
}

void check_mask(ibv_qp_type type, const Transition& transition, unsigned mask) {
  // Programs pass XRC send and receive QPs all the attributes of an RC QP, so those are accepted.
  const bool is_xrc = service_of(type) == wire::Service::xrc;
  unsigned tolerated = attributes_of(is_xrc ? IBV_QPT_RC : type);
  if (transition.from == IBV_QPS_SQD && !is_reliable(service_of(type))) tolerated &= ~IBV_QP_PORT;
  const unsigned required = transition.required & attributes_of(type);
  require(!(mask & IBV_QP_ALT_PATH), "RoCE has no alternate paths");
  const auto refuse_any = [&](unsigned attributes, const char* verdict, const char* advice) {
    if (attributes == 0) return;
    throw Refusal{EINVAL,
                  "{} to {} of this {} QP {} {}; {}",
                  name_of(transition.from),
                  name_of(transition.to),
                  name_of(type),
                  verdict,
                  name_of_attributes(attributes),
                  advice};
  };
  refuse_any(required & ~mask, "needs", "set that, and add it to the mask");
  refuse_any(mask & ~IBV_QP_STATE & ~((transition.required | transition.optional) & tolerated),
             "does not take", "leave that out of the mask");
}

}  // namespace

ibv_qp_attr modified(ibv_qp_type type, const Limits& limits, const ibv_qp_attr& current,
                     const ibv_qp_attr& wanted, unsigned mask) {
  const auto to = mask & IBV_QP_STATE ? wanted.qp_state : current.qp_state;
  check_mask(type, find_transition(current.qp_state, to), mask);
  require(!(mask & IBV_QP_CUR_STATE) || wanted.cur_qp_state == current.qp_state,
          "the QP is not in cur_qp_state");
  require(to != IBV_QPS_SQD || !current.sq_draining, "the send queue is still draining");

  ibv_qp_attr next = to == IBV_QPS_RESET ? ibv_qp_attr{} : current;
  const auto take = [&](unsigned bit, auto field, unsigned least, unsigned most) {
    if (!(mask & bit)) return;
    const auto value = static_cast<unsigned>(wanted.*field);
    if (value < least || value > most)
      throw Refusal{EINVAL, "{} is {}; give {} to {}", name_of_attributes(bit), value, least, most};
    next.*field = wanted.*field;
  };
  using Attr = ibv_qp_attr;
  take(IBV_QP_PKEY_INDEX, &Attr::pkey_index, 0, 0);
  take(IBV_QP_PORT, &Attr::port_num, only_port, only_port);
  take(IBV_QP_PATH_MTU, &Attr::path_mtu, IBV_MTU_256, IBV_MTU_4096);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &Attr::max_dest_rd_atomic, 0, limits.max_qp_rd_atom);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &Attr::max_rd_atomic, 0, limits.max_qp_rd_atom);
  take(IBV_QP_TIMEOUT, &Attr::timeout, 0, 31);
  // Programs pass their MR's access flags as the QP's, random 32-bit values as PSNs, and retry
  // counts over 7. The kernel accepts all that, so these fields are not range-checked. Without an
  // alternate path, path_mig_state has no effect.
  if (mask & IBV_QP_MIN_RNR_TIMER) next.min_rnr_timer = wanted.min_rnr_timer;
  if (mask & IBV_QP_RETRY_CNT) next.retry_cnt = wanted.retry_cnt;
  if (mask & IBV_QP_RNR_RETRY) next.rnr_retry = wanted.rnr_retry;
  if (mask & IBV_QP_ACCESS_FLAGS) next.qp_access_flags = wanted.qp_access_flags;
  if (mask & IBV_QP_DEST_QPN) next.dest_qp_num = wanted.dest_qp_num & wire::max_qpn;
  if (mask & IBV_QP_RQ_PSN) next.rq_psn = wire::Psn{wanted.rq_psn}.value();
  if (mask & IBV_QP_SQ_PSN) next.sq_psn = wire::Psn{wanted.sq_psn}.value();
  if (mask & IBV_QP_AV) next.ah_attr = wanted.ah_attr;
  if (mask & IBV_QP_QKEY) next.qkey = wanted.qkey;
  next.sq_draining = current.qp_state == IBV_QPS_RTS && to == IBV_QPS_SQD;
  next.en_sqd_async_notify = (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) && wanted.en_sqd_async_notify;
  next.qp_state = next.cur_qp_state = to;
  return next;
}

}  // namespace verbena
