#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return or_null([&] {
    auto wrapper = std::make_unique<VerbsMw>();
    const Ref<Mw> mw = engine_of(pd).memory_verbs().alloc_mw(VerbsPd::of(pd).object, type);
    wrapper->object = mw.handle();
    static_cast<ibv_mw&>(*wrapper) = {pd->context, pd, static_cast<std::uint32_t>(mw->first_key()),
                                      mw.handle().index(), type};
    return Context::of(pd->context).adopt(std::move(wrapper));
  });
}

// Binds a type 1 window, for which the provider chooses the new R_Key. A type 2 window is bound by
// posting an ordinary work request.
int bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{.wr_id = bind->wr_id,
                      .opcode = IBV_WR_BIND_MW,
                      .send_flags = bind->send_flags,
                      .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}};
  ibv_send_wr* refused = nullptr;
  const int error = errno_of([&] {
    const VerbsQp& wrapper = VerbsQp::of(qp);
    return wrapper.engine->post_send(*wrapper.object, &request, refused, Posting::type_1_bind);
  });
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return error;
}

}  // namespace

void add_mw_ops(abi::OpsTable& ops) {
  add_verb<alloc_mw>(ops, "alloc_mw");
  add_verb<bind_mw>(ops, "bind_mw");
  add_verb<VerbsMw::destroy>(ops, "dealloc_mw");
}

}  // namespace verbena::provider
