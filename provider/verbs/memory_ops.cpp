#include "verbs/boundary.hpp"
#include "verbs/ops.hpp"
#include "verbs/shells.hpp"

namespace verbena::provider {
namespace {

ibv_pd* alloc_pd(ibv_context* ibv_context) {
  return or_null([&] {
    Context& context = Context::of(ibv_context);
    auto shell = std::make_unique<PdShell>();
    shell->object = context.engine().alloc_pd();
    shell->handle = shell->object.index();
    return context.adopt(std::move(shell));
  });
}

int dealloc_pd(ibv_pd* pd) { return Context::of(pd->context).destroy(PdShell::of(pd)); }

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova, int access) {
  return or_null([&] {
    Context& context = Context::of(pd->context);
    auto shell = std::make_unique<MrShell>();
    const Ref<Mr> mr = context.engine().reg_mr(
        PdShell::of(pd).object,
        {{static_cast<std::byte*>(address), length}, iova, static_cast<unsigned>(access)});
    shell->object = mr.handle();
    shell->handle = mr.handle().index();
    shell->lkey = shell->rkey = static_cast<std::uint32_t>(mr->key());
    shell->access = access;
    return context.adopt(std::move(shell));
  });
}

int dereg_mr(ibv_mr* mr) { return Context::of(mr->context).destroy(MrShell::of(mr)); }

}  // namespace

void add_memory_ops(abi::OpsTable& ops) {
  ops.set("alloc_pd", alloc_pd);
  ops.set("dealloc_pd", dealloc_pd);
  ops.set("reg_mr", reg_mr);
  ops.set("dereg_mr", dereg_mr);
}

}  // namespace verbena::provider
