#include <array>

#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

void check_support(const ibv_qp_init_attr_ex& init) {
  constexpr std::array types{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
                             IBV_QPT_XRC_RECV};
  constexpr unsigned supported = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                                 IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  require(init.qp_type != IBV_QPT_RAW_PACKET && init.qp_type != IBV_QPT_DRIVER, "unsupported type",
          EOPNOTSUPP);
  require(std::ranges::find(types, init.qp_type) != types.end(), "no such type");
  require((init.comp_mask & ~supported) == 0, "unsupported attribute", EOPNOTSUPP);
  require(!(init.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) || init.create_flags == 0,
          "unsupported flag", EOPNOTSUPP);
  if (!(init.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) return;
  require((init.send_ops_flags & ~SendQueue::operations_of(service_of(init.qp_type))) == 0,
          "unsupported send operation", EOPNOTSUPP);
  require(!(init.send_ops_flags & IBV_QP_EX_WITH_ATOMIC_WRITE) || abi::Qp::has_atomic_write(),
          "ibv_wr_atomic_write needs rdma-core 44 or later", EOPNOTSUPP);
  require(!(init.send_ops_flags & newer::qp_ex_with_flush) || abi::Qp::has_flush(),
          "ibv_wr_flush needs rdma-core 45 or later", EOPNOTSUPP);
}

// Builds the ibv_qp of a new QP. An XRC QP only sends or only receives. Programs often pass objects
// for the missing side anyway, and those are ignored.
ibv_qp describe_qp(ibv_context* context, const ibv_qp_init_attr_ex& init) {
  ibv_qp qp{.context = context, .qp_context = init.qp_context, .qp_type = init.qp_type};
  if (init.qp_type == IBV_QPT_XRC_RECV) {
    require((init.comp_mask & IBV_QP_INIT_ATTR_XRCD) && init.xrcd, "the QP needs an XRC domain");
    return qp;
  }
  require((init.comp_mask & IBV_QP_INIT_ATTR_PD) && init.pd && init.send_cq,
          "the QP needs a PD and a send CQ");
  qp.pd = init.pd;
  qp.send_cq = init.send_cq;
  if (init.qp_type == IBV_QPT_XRC_SEND) return qp;
  require(init.recv_cq != nullptr, "the QP needs a receive CQ");
  qp.recv_cq = init.recv_cq;
  qp.srq = init.srq;
  return qp;
}

ibv_qp* adopt_qp(std::unique_ptr<VerbsQp> wrapper) {
  ibv_qp& qp = wrapper->qp_base;
  wrapper->engine = &engine_of(&qp);
  qp.handle = wrapper->object.handle().index();
  qp.qp_num = static_cast<std::uint32_t>(wrapper->object->number());
  qp.state = wrapper->engine->query_qp(*wrapper->object).qp_state;
  qp.mutex = PTHREAD_MUTEX_INITIALIZER;
  qp.cond = PTHREAD_COND_INITIALIZER;
  return &Context::of(qp.context).adopt(std::move(wrapper))->qp_base;
}

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* init) {
  return or_null([&] {
    check_support(*init);
    auto wrapper = std::make_unique<VerbsQp>();
    const ibv_qp& qp = wrapper->qp_base = describe_qp(context, *init);
    if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
      wrapper->batch = std::make_unique<WrBatch>();
      WrBatch::install(*wrapper);
    }
    wrapper->object =
        engine_of(&qp).create_qp({.type = qp.qp_type,
                                  .pd = depend_on(context, qp.pd),
                                  .send_cq = depend_on(context, qp.send_cq),
                                  .recv_cq = depend_on(context, qp.recv_cq),
                                  .srq = depend_on(context, qp.srq),
                                  .cap = init->cap,
                                  .signal_all = init->sq_sig_all != 0,
                                  .creator = {Context::of(context).listener(wrapper->element()),
                                              depend_on(context, qp.pd ? nullptr : init->xrcd)}});
    init->cap = wrapper->object->cap();
    // An XRC receive QP does not use its PD, but librdmacm makes the QP's SRQ in the PD shown here.
    if (init->comp_mask & IBV_QP_INIT_ATTR_PD) wrapper->qp_base.pd = init->pd;
    return adopt_qp(std::move(wrapper));
  });
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) {
  constexpr unsigned needed = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
  return or_null([&] {
    require((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) == needed && attr->xrcd &&
                attr->xrcd->context == context && attr->qp_type == IBV_QPT_XRC_RECV,
            "only an XRC receive QP can be opened, by its domain and number");
    auto wrapper = std::make_unique<VerbsQp>();
    wrapper->qp_base = {
        .context = context,
        .qp_context = attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : nullptr,
        .qp_type = attr->qp_type};
    wrapper->object = engine_of(attr->xrcd)
                          .xrc()
                          .open_qp(VerbsXrcd::of(attr->xrcd).object, wire::Qpn{attr->qp_num},
                                   Context::of(context).listener(wrapper->element()));
    return adopt_qp(std::move(wrapper));
  });
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
  ibv_qp_init_attr_ex extended{init->qp_context, init->send_cq,       init->recv_cq,
                               init->srq,        init->cap,           init->qp_type,
                               init->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
  ibv_qp* qp = create_qp_ex(pd->context, &extended);
  init->cap = extended.cap;
  return qp;
}

int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) {
  return or_errno([&] {
    const bool shuts_down =
        (mask & IBV_QP_STATE) && (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR);
    if (!shuts_down) Context::of(qp->context).require_working_device();
    engine_of(qp).modify_qp(VerbsQp::of(qp).object, *attr, mask);
  });
}

// The mask is only a hint, so everything is returned.
int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init) {
  return or_errno([&] {
    const VerbsQp& wrapper = VerbsQp::of(qp);
    *attr = wrapper.engine->query_qp(*wrapper.object);
    *init = {.qp_context = qp->qp_context,
             .send_cq = qp->send_cq,
             .recv_cq = qp->recv_cq,
             .srq = qp->srq,
             .cap = attr->cap,
             .qp_type = qp->qp_type,
             .sq_sig_all = wrapper.object->signals_all() ? 1 : 0};
  });
}

int destroy_qp(ibv_qp* qp) { return VerbsQp::destroy(reinterpret_cast<ibv_qp_ex*>(qp)); }

[[gnu::flatten]] int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad_wr) {
  return or_bad_wr(list, bad_wr, [&](ibv_send_wr*& refused) {
    const VerbsQp& wrapper = VerbsQp::of(qp);
    return wrapper.engine->post_send(*wrapper.object, list, refused, Posting::list);
  });
}

[[gnu::flatten]] int post_recv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad_wr) {
  return or_bad_wr(list, bad_wr, [&](ibv_recv_wr*& refused) {
    const VerbsQp& wrapper = VerbsQp::of(qp);
    return wrapper.engine->post_recv(*wrapper.object, list, refused);
  });
}

}  // namespace

void add_qp_ops(abi::OpsTable& ops) {
  add_verb<create_qp>(ops, "create_qp");
  add_verb<create_qp_ex>(ops, "create_qp_ex");
  add_verb<open_qp>(ops, "open_qp");
  add_verb<modify_qp>(ops, "modify_qp");
  add_verb<query_qp>(ops, "query_qp");
  add_verb<destroy_qp>(ops, "destroy_qp");
  add_verb<post_send>(ops, "post_send");
  add_verb<post_recv>(ops, "post_recv");
}

}  // namespace verbena::provider
