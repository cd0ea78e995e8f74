// Protection, parent, thread and XRC domains.

#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/program_allocator.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

ibv_pd* adopt_pd(ibv_context* ibv_context, std::unique_ptr<VerbsPd> wrapper, Pd::Parent parent) {
  Context& context = Context::of(ibv_context);
  wrapper->is_parent_domain = static_cast<bool>(parent.base);
  wrapper->object =
      Pd::create(context.engine().objects().pds, std::move(parent), context.id()).handle();
  wrapper->context = ibv_context;
  wrapper->handle = wrapper->object.index();
  return context.adopt(std::move(wrapper));
}

ibv_pd* alloc_pd(ibv_context* context) {
  return or_null([&] { return adopt_pd(context, std::make_unique<VerbsPd>(), {}); });
}

ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) {
  // The last one only permits what we have no need of: buffers that a confidential VM shares.
  constexpr unsigned known = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                             IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
                             newer::parent_domain_init_attr_allow_cc_unprotected_alloc;
  return or_null([&] {
    require(attr->pd && (attr->comp_mask & ~known) == 0, "no PD, or an unknown attribute");
    auto wrapper = std::make_unique<VerbsPd>();
    Pd::Parent parent{depend_on(context, attr->pd), depend_on(context, attr->td)};
    if (attr->comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) {
      require(attr->alloc && attr->free, "an allocator needs both functions");
      parent.memory = std::make_unique<ProgramAllocator>(wrapper.get(), *attr);
    }
    return adopt_pd(context, std::move(wrapper), std::move(parent));
  });
}

ibv_td* alloc_td(ibv_context* ibv_context, ibv_td_init_attr* attr) {
  return or_null([&] {
    require(attr->comp_mask == 0, "unknown attribute");
    Context& context = Context::of(ibv_context);
    auto wrapper = std::make_unique<VerbsTd>();
    wrapper->object = create(context.engine().objects().tds).handle();
    wrapper->context = ibv_context;
    return context.adopt(std::move(wrapper));
  });
}

ibv_xrcd* open_xrcd(ibv_context* ibv_context, ibv_xrcd_init_attr* attr) {
  return or_null([&] {
    require(attr->comp_mask == (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS),
            "an XRC domain takes a descriptor and flags");
    Context& context = Context::of(ibv_context);
    auto wrapper = std::make_unique<VerbsXrcd>();
    wrapper->object = context.engine().xrc().open_xrcd(attr->fd, attr->oflags, context.id());
    wrapper->context = ibv_context;
    return context.adopt(std::move(wrapper));
  });
}

}  // namespace

void add_domain_ops(abi::OpsTable& ops) {
  add_verb<alloc_pd>(ops, "alloc_pd");
  add_verb<alloc_parent_domain>(ops, "alloc_parent_domain");
  add_verb<VerbsPd::destroy>(ops, "dealloc_pd");
  add_verb<alloc_td>(ops, "alloc_td");
  add_verb<VerbsTd::destroy>(ops, "dealloc_td");
  add_verb<open_xrcd>(ops, "open_xrcd");
  add_verb<VerbsXrcd::destroy>(ops, "close_xrcd");
}

}  // namespace verbena::provider
