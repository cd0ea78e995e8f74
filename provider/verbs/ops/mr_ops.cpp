#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

// The optional access flags, such as relaxed ordering, are hints that a device may ignore.
unsigned without_hints(unsigned access) { return access & ~IBV_ACCESS_OPTIONAL_RANGE; }

Range range_of(void* address, std::size_t length) {
  return {reinterpret_cast<std::uintptr_t>(address), length};
}

// Fills in the ibv_mr and hands it to the context. This is the last step of every registration.
ibv_mr* adopt_mr(std::unique_ptr<VerbsMr> wrapper, const Ref<Mr>& mr, ibv_pd* pd) {
  wrapper->object = mr.handle();
  wrapper->context = pd->context;
  wrapper->pd = pd;
  wrapper->length = mr->attributes().memory.length;
  wrapper->handle = mr.handle().index();
  wrapper->lkey = wrapper->rkey = static_cast<std::uint32_t>(mr->key());
  wrapper->access = static_cast<int>(mr->attributes().access);
  return Context::of(pd->context).adopt(std::move(wrapper));
}

ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova, int access) {
  return or_null([&] {
    auto wrapper = std::make_unique<VerbsMr>();
    const Ref<Mr> mr = engine_of(pd).memory_verbs().reg_mr(
        VerbsPd::of(pd).object,
        {range_of(address, length), iova, without_hints(access), check::is_on});
    return adopt_mr(std::move(wrapper), mr, pd);
  });
}

ibv_mr* reg_dm_mr(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, std::size_t length,
                  unsigned access) {
  return or_null([&] {
    require(dm->context == pd->context, "the device memory is another context's");
    auto wrapper = std::make_unique<VerbsMr>();
    const Ref<Mr> mr = engine_of(pd).memory_verbs().reg_dm_mr(
        VerbsPd::of(pd).object, VerbsDm::of(dm).object.handle(), {offset, length},
        without_hints(access));
    return adopt_mr(std::move(wrapper), mr, pd);
  });
}

// libibverbs refuses to re-register an MR of this type.
ibv_mr* alloc_null_mr(ibv_pd* pd) {
  return or_null([&] {
    auto wrapper = std::make_unique<VerbsMr>();
    wrapper->type = abi::Mr::Type::null;
    const Ref<Mr> mr = engine_of(pd).memory_verbs().alloc_null_mr(VerbsPd::of(pd).object);
    return adopt_mr(std::move(wrapper), mr, pd);
  });
}

// libibverbs itself updates the fields of the ibv_mr afterwards.
int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length, int access) {
  return or_errno([&] {
    MemoryVerbs::Change change;
    if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) change.memory = range_of(address, length);
    if (flags & IBV_REREG_MR_CHANGE_ACCESS) change.access = without_hints(access);
    if (flags & IBV_REREG_MR_CHANGE_PD) {
      require(pd && pd->context == mr->context, "the PD is missing, or another context's");
      change.pd = VerbsPd::of(pd).object;
    }
    VerbsMr& wrapper = VerbsMr::of(mr);
    engine_of(mr).memory_verbs().rereg_mr(wrapper.object, change);
    if (change.access) wrapper.access = access;
  });
}

int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* ranges,
              std::uint32_t count) {
  return or_errno([&] {
    require(static_cast<unsigned>(advice) <= IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
            "unknown advice", EOPNOTSUPP);
    require((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) == 0 && ranges && count != 0,
            "an unknown flag, or no range");
    engine_of(pd).memory_verbs().advise_mr(
        VerbsPd::of(pd).object, {ranges, count},
        {.for_writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE,
         .faults_in = advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
         .must_succeed = flags != 0});
  });
}

}  // namespace

void add_mr_ops(abi::OpsTable& ops) {
  add_verb<reg_mr>(ops, "reg_mr");
  add_verb<reg_dm_mr>(ops, "reg_dm_mr");
  add_verb<alloc_null_mr>(ops, "alloc_null_mr");
  add_verb<rereg_mr>(ops, "rereg_mr");
  add_verb<advise_mr>(ops, "advise_mr");
  add_verb<VerbsMr::destroy>(ops, "dereg_mr");
}

}  // namespace verbena::provider
