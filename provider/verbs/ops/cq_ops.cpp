#include "process/boundary.hpp"
#include "process/process.hpp"
#include "verbs/channel.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

Cq::Attributes cq_attributes(ibv_context* context, const ibv_cq_init_attr_ex& init) {
  constexpr unsigned known = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
  constexpr unsigned known_flags =
      IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
  const unsigned flags = init.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? init.flags : 0;
  const bool has_domain = (init.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0;
  require((init.comp_mask & ~known) == 0, "unknown attribute");
  require((flags & ~known_flags) == 0 && (init.wc_flags & ~CqCursor::supported_fields) == 0,
          "unsupported flag or field", EOPNOTSUPP);
  require(init.comp_vector < static_cast<unsigned>(context->num_comp_vectors),
          "no such completion vector");
  require(!init.channel || init.channel->context == context, "the channel is another context's");
  return {.entries = init.cqe,
          .parent_domain = depend_on(context, has_domain ? init.parent_domain : nullptr),
          .clock = init.wc_flags & CqCursor::timestamp_fields ? os::now : nullptr,
          .ignores_overrun = (flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0};
}

// libibverbs fills in the rest of the ibv_cq.
ibv_cq_ex* create_cq_ex(ibv_context* ibv_context, ibv_cq_init_attr_ex* init) {
  return or_null([&] {
    Context& context = Context::of(ibv_context);
    Cq::Attributes attributes = cq_attributes(ibv_context, *init);
    auto wrapper = std::make_unique<VerbsCq>();
    if (init->channel)
      wrapper->channel_events = Process::get().find<Channel>(init->channel->fd)->queue();
    attributes.channel = {wrapper->channel_events, wrapper->element()};
    attributes.async = context.listener(wrapper->element());
    attributes.context = context.id();
    wrapper->object = context.engine().create_cq(std::move(attributes));
    wrapper->handle = wrapper->object.handle().index();
    wrapper->cqe = static_cast<int>(wrapper->object->capacity());
    CqCursor::install(*wrapper);
    return context.adopt(std::move(wrapper));
  });
}

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector) {
  ibv_cq_init_attr_ex init{.cqe = static_cast<std::uint32_t>(entries),
                           .channel = channel,
                           .comp_vector = static_cast<std::uint32_t>(vector)};
  return ibv_cq_ex_to_cq(create_cq_ex(context, &init));
}

int resize_cq(ibv_cq* cq, int entries) {
  return or_errno([&] {
    Cq& object = *VerbsCq::of(cq).object;
    object.resize(static_cast<std::uint32_t>(entries));
    cq->cqe = static_cast<int>(object.capacity());
  });
}

int destroy_cq(ibv_cq* cq) { return VerbsCq::destroy(reinterpret_cast<ibv_cq_ex*>(cq)); }

int poll_cq(ibv_cq* cq, int most, ibv_wc* out) {
  if (most < 0) return -EINVAL;
  return or_minus_one([&] {
    return engine_of(cq).poll_cq(*VerbsCq::of(cq).object,
                                 std::span{out, static_cast<std::size_t>(most)});
  });
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
  return or_errno([&] { engine_of(cq).arm_cq(*VerbsCq::of(cq).object, solicited_only != 0); });
}

}  // namespace

void add_cq_ops(abi::OpsTable& ops) {
  add_verb<create_cq>(ops, "create_cq");
  add_verb<create_cq_ex>(ops, "create_cq_ex");
  add_verb<resize_cq>(ops, "resize_cq");
  add_verb<destroy_cq>(ops, "destroy_cq");
  add_verb<poll_cq>(ops, "poll_cq");
  add_verb<req_notify_cq>(ops, "req_notify_cq");
}

}  // namespace verbena::provider
