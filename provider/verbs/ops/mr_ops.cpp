#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

// Relaxed ordering and its like are hints, which a device may ignore.
unsigned without_hints(unsigned access) { return access & ~IBV_ACCESS_OPTIONAL_RANGE; }

Range range_of(void* address, std::size_t length) {
  return {reinterpret_cast<std::uintptr_t>(address), length};
}

// The last step of any registration.
ibv_mr* adopt_mr(std::unique_ptr<MrShell> shell, const Ref<Mr>& mr, ibv_pd* pd) {
  shell->object = mr.handle();
  shell->context = pd->context;
  shell->pd = pd;
  shell->length = mr->attributes().memory.length;
  shell->handle = mr.handle().index();
  shell->lkey = shell->rkey = static_cast<std::uint32_t>(mr->key());
  shell->access = static_cast<int>(mr->attributes().access);
  return Context::of(pd->context).adopt(std::move(shell));
}

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova, int access) {
  return or_null([&] {
    auto shell = std::make_unique<MrShell>();
    const Ref<Mr> mr = engine_of(pd).registrar().reg_mr(
        PdShell::of(pd).object,
        {range_of(address, length), iova, without_hints(access), check::is_on});
    return adopt_mr(std::move(shell), mr, pd);
  });
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, std::size_t length,
                  unsigned access) {
  return or_null([&] {
    require(dm->context == pd->context, "the device memory is another context's");
    auto shell = std::make_unique<MrShell>();
    const Ref<Mr> mr =
        engine_of(pd).registrar().reg_dm_mr(PdShell::of(pd).object, DmShell::of(dm).object.handle(),
                                            {offset, length}, without_hints(access));
    return adopt_mr(std::move(shell), mr, pd);
  });
}

// libibverbs updates the public fields.
int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length, int access) {
  return or_errno([&] {
    Registrar::Change change;
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) change.memory = range_of(address, length);
    if (flags & IBV_REREG_MR_CHANGE_ACCESS) change.access = without_hints(access);
    if (flags & IBV_REREG_MR_CHANGE_PD) {
      require(pd && pd->context == mr->context, "the PD is missing, or another context's");
      change.pd = PdShell::of(pd).object;
    }
    MrShell& shell = MrShell::of(mr);
    engine_of(mr).registrar().rereg_mr(shell.object, change);
    if (change.access) shell.access = access;
  });
}

int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* ranges,
              std::uint32_t count) {
  return or_errno([&] {
    require(static_cast<unsigned>(advice) <= IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
            "unknown advice", EOPNOTSUPP);
    require((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) == 0 && ranges && count != 0,
            "an unknown flag, or no range");
    engine_of(pd).registrar().advise_mr(
        PdShell::of(pd).object, {ranges, count},
        {.for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
         .faults_in = advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
         .must_succeed = flags != 0});
  });
}

}  // namespace

void add_mr_ops(abi::OpsTable& ops) {
  offer<reg_mr>(ops, "reg_mr");
  offer<reg_dm_mr>(ops, "reg_dm_mr");
  offer<rereg_mr>(ops, "rereg_mr");
  offer<advise_mr>(ops, "advise_mr");
  offer<MrShell::destroy>(ops, "dereg_mr");
}

}  // namespace verbena::provider
