#include "verbs/boundary.hpp"
#include "verbs/ops.hpp"
#include "verbs/shells.hpp"

namespace verbena::provider {
namespace {

void check_request(const ibv_context* context, const ibv_qp_init_attr_ex& init) {
  constexpr unsigned supported =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  require(init.qp_type == IBV_QPT_RC && !init.srq, "only RC without an SRQ is supported",
          EOPNOTSUPP);
  require((init.comp_mask & ~supported) == 0, "unsupported attribute", EOPNOTSUPP);
  require(!(init.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) || init.create_flags == 0,
          "unsupported flag", EOPNOTSUPP);
  require(!(init.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ||
              (init.send_ops_flags & ~WrBatch::supported_ops) == 0,
          "unsupported send operation", EOPNOTSUPP);
  require((init.comp_mask & IBV_QP_INIT_ATTR_PD) && init.pd && init.send_cq && init.recv_cq,
          "a QP needs a PD and two CQs");
  require(init.pd->context == context && init.send_cq->context == context &&
              init.recv_cq->context == context,
          "the PD or a CQ is another context's");
}

ibv_qp* create_qp_ex(ibv_context* ibv_context, ibv_qp_init_attr_ex* init) {
  return or_null([&] {
    check_request(ibv_context, *init);
    Context& context = Context::of(ibv_context);
    auto shell = std::make_unique<QpShell>();
    if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
      shell->batch = std::make_unique<WrBatch>();
      shell->private_mask = abi::Qp::is_extended;
      WrBatch::install(*shell);
    }
    shell->object =
        context.engine().create_qp({.pd = PdShell::of(init->pd).object,
                                    .send_cq = CqShell::of(init->send_cq).object.handle(),
                                    .recv_cq = CqShell::of(init->recv_cq).object.handle(),
                                    .cap = init->cap,
                                    .signal_all = init->sq_sig_all != 0,
                                    .async = context.listener(&shell->qp_base)});
    shell->lane = &context.engine().lane_of(*shell->object);
    shell->qp_base = {.context = ibv_context,
                      .qp_context = init->qp_context,
                      .pd = init->pd,
                      .send_cq = init->send_cq,
                      .recv_cq = init->recv_cq,
                      .handle = shell->object.handle().index(),
                      .qp_num = static_cast<std::uint32_t>(shell->object->number()),
                      .state = IBV_QPS_RESET,
                      .qp_type = init->qp_type,
                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                      .cond = PTHREAD_COND_INITIALIZER};
    init->cap = shell->object->cap();
    return &context.adopt(std::move(shell))->qp_base;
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
  return or_errno(
      [&] { Context::of(qp->context).engine().modify_qp(QpShell::of(qp).object, *attr, mask); });
}

// The mask is only a hint, so everything is returned.
int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init) {
  const QpShell& shell = QpShell::of(qp);
  *attr = shell.lane->query(*shell.object);
  *init = {.qp_context = qp->qp_context,
           .send_cq = qp->send_cq,
           .recv_cq = qp->recv_cq,
           .cap = attr->cap,
           .qp_type = qp->qp_type,
           .sq_sig_all = shell.object->signals_all() ? 1 : 0};
  return 0;
}

int destroy_qp(ibv_qp* qp) { return Context::of(qp->context).destroy(QpShell::of(qp)); }

int post_send(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad_wr) {
  const QpShell& shell = QpShell::of(qp);
  ibv_send_wr* refused = list;
  const int error =
      errno_of([&] { return shell.lane->post_send(*shell.object, list, refused, false); });
  if (error != 0 && bad_wr) *bad_wr = refused;
  return error;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad_wr) {
  const QpShell& shell = QpShell::of(qp);
  ibv_recv_wr* refused = list;
  const int error = errno_of([&] { return shell.lane->post_recv(*shell.object, list, refused); });
  if (error != 0 && bad_wr) *bad_wr = refused;
  return error;
}

}  // namespace

void add_qp_ops(abi::OpsTable& ops) {
  ops.set("create_qp", create_qp);
  ops.set("create_qp_ex", create_qp_ex);
  ops.set("modify_qp", modify_qp);
  ops.set("query_qp", query_qp);
  ops.set("destroy_qp", destroy_qp);
  ops.set("post_send", post_send);
  ops.set("post_recv", post_recv);
}

}  // namespace verbena::provider
