#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) {
  return or_null([&] {
    auto shell = std::make_unique<MwShell>();
    const Ref<Mw> mw = engine_of(pd).registrar().alloc_mw(PdShell::of(pd).object, type);
    shell->object = mw.handle();
    static_cast<ibv_mw&>(*shell) = {pd->context, pd, static_cast<std::uint32_t>(mw->first_key()),
                                    mw.handle().index(), type};
    return Context::of(pd->context).adopt(std::move(shell));
  });
}

// For type 1, whose next key is ours to choose. Type 2 is bound by an ordinary request.
int bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{.wr_id = bind->wr_id,
                      .opcode = IBV_WR_BIND_MW,
                      .send_flags = bind->send_flags,
                      .bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info}};
  ibv_send_wr* refused = nullptr;
  const int error = errno_of([&] {
    const QpShell& shell = QpShell::of(qp);
    return shell.engine->post_send(*shell.object, &request, refused, Posting::type_1_bind);
  });
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return error;
}

}  // namespace

void add_mw_ops(abi::OpsTable& ops) {
  offer<alloc_mw>(ops, "alloc_mw");
  offer<bind_mw>(ops, "bind_mw");
  offer<MwShell::destroy>(ops, "dealloc_mw");
}

}  // namespace verbena::provider
