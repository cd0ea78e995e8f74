#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

Srq::Attributes srq_attributes(ibv_context* context, const ibv_srq_init_attr_ex& init) {
  constexpr unsigned for_xrc = IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
  constexpr unsigned supported = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | for_xrc;
  const auto type = init.comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? init.srq_type : IBV_SRQT_BASIC;
  require((init.comp_mask & ~supported) == 0 && (type == IBV_SRQT_BASIC || type == IBV_SRQT_XRC),
          "unsupported type or attribute", EOPNOTSUPP);
  require((init.comp_mask & IBV_SRQ_INIT_ATTR_PD) && init.pd, "an SRQ needs a PD");

  Srq::Attributes attributes{.pd = depend_on(context, init.pd),
                             .size = {init.attr.max_wr, init.attr.max_sge}};
  if (type == IBV_SRQT_XRC) {
    require((init.comp_mask & for_xrc) == for_xrc && init.xrcd && init.cq,
            "an XRC SRQ needs a domain and a CQ");
    attributes.xrcd = depend_on(context, init.xrcd);
    attributes.cq = depend_on(context, init.cq);
  }
  return attributes;
}

// srq_limit is ignored at creation. Only ibv_modify_srq arms the limit event.
ibv_srq* create_srq_ex(ibv_context* ibv_context, ibv_srq_init_attr_ex* init) {
  return or_null([&] {
    Context& context = Context::of(ibv_context);
    Objects& objects = context.engine().objects();
    auto wrapper = std::make_unique<VerbsSrq>();
    Srq::Attributes attributes = srq_attributes(ibv_context, *init);
    attributes.async = context.listener(wrapper->element());
    wrapper->object =
        create_with_key(objects.srqs, objects.srq_numbers, std::move(attributes), objects.limits);
    static_cast<ibv_srq&>(*wrapper) = {.context = ibv_context,
                                       .srq_context = init->srq_context,
                                       .pd = init->pd,
                                       .handle = wrapper->object.handle().index(),
                                       .mutex = PTHREAD_MUTEX_INITIALIZER,
                                       .cond = PTHREAD_COND_INITIALIZER};
    const ibv_srq_attr given = wrapper->object->query();
    init->attr.max_wr = given.max_wr;
    init->attr.max_sge = given.max_sge;
    return context.adopt(std::move(wrapper));
  });
}

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
  ibv_srq_init_attr_ex extended{init->srq_context, init->attr, IBV_SRQ_INIT_ATTR_PD, {}, pd};
  ibv_srq* srq = create_srq_ex(pd->context, &extended);
  init->attr = extended.attr;
  return srq;
}

int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return or_errno([&] {
    Srq& object = *VerbsSrq::of(srq).object;
    object.modify(*attr, mask);
    if (mask & IBV_SRQ_MAX_WR) attr->max_wr = object.query().max_wr;
  });
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  return or_errno([&] { *attr = VerbsSrq::of(srq).object->query(); });
}

int get_srq_num(ibv_srq* srq, std::uint32_t* number) {
  return or_errno([&] {
    const Srq& object = *VerbsSrq::of(srq).object;
    require(object.domain() != nullptr, "only an XRC SRQ has a number", EOPNOTSUPP);
    *number = static_cast<std::uint32_t>(object.number());
  });
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad_wr) {
  return or_bad_wr(list, bad_wr, [&](ibv_recv_wr*& refused) {
    Srq& object = *VerbsSrq::of(srq).object;
    const int error = object.post(list, refused);
    if (error != 0)
      os::log(os::LogLevel::warn, "post_srq_recv refused wr_id {}: {}", refused->wr_id,
              object.last_refusal());
    return error;
  });
}

}  // namespace

void add_srq_ops(abi::OpsTable& ops) {
  add_verb<create_srq>(ops, "create_srq");
  add_verb<create_srq_ex>(ops, "create_srq_ex");
  add_verb<modify_srq>(ops, "modify_srq");
  add_verb<query_srq>(ops, "query_srq");
  add_verb<get_srq_num>(ops, "get_srq_num");
  add_verb<post_srq_recv>(ops, "post_srq_recv");
  add_verb<VerbsSrq::destroy>(ops, "destroy_srq");
}

}  // namespace verbena::provider
