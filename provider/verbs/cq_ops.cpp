#include "verbs/boundary.hpp"
#include "verbs/ops.hpp"
#include "verbs/process.hpp"
#include "verbs/shells.hpp"

namespace verbena::provider {
namespace {

// libibverbs fills in the rest of the ibv_cq.
ibv_cq* create_cq(ibv_context* ibv_context, int entries, ibv_comp_channel* channel, int vector) {
  return or_null([&] {
    require(vector >= 0 && vector < ibv_context->num_comp_vectors, "no such completion vector");
    require(!channel || channel->context == ibv_context, "the channel is another context's");
    Context& context = Context::of(ibv_context);
    auto shell = std::make_unique<CqShell>();
    if (channel) shell->channel_events = Process::get().find_channel(channel->fd).queue;
    shell->object =
        context.engine().create_cq({.entries = static_cast<std::uint32_t>(entries),
                                    .channel = {shell->channel_events, shell->element()},
                                    .async = context.listener(shell->as_ibv())});
    shell->handle = shell->object.handle().index();
    shell->cqe = static_cast<int>(shell->object->capacity());
    return context.adopt(std::move(shell));
  });
}

int destroy_cq(ibv_cq* cq) { return Context::of(cq->context).destroy(CqShell::of(cq)); }

int poll_cq(ibv_cq* cq, int most, ibv_wc* out) {
  if (most < 0) return -EINVAL;
  return or_minus_one([&] {
    return Context::of(cq->context)
        .engine()
        .poll_cq(*CqShell::of(cq).object, {out, static_cast<std::size_t>(most)});
  });
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
  Context::of(cq->context).engine().arm_cq(*CqShell::of(cq).object, solicited_only != 0);
  return 0;
}

}  // namespace

void add_cq_ops(abi::OpsTable& ops) {
  ops.set("create_cq", create_cq);
  ops.set("destroy_cq", destroy_cq);
  ops.set("poll_cq", poll_cq);
  ops.set("req_notify_cq", req_notify_cq);
}

}  // namespace verbena::provider
