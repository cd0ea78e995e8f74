#include <algorithm>

#include "process/boundary.hpp"
#include "verbs/ops/ops.hpp"
#include "verbs/verbs_objects.hpp"

namespace verbena::provider {
namespace {

// The two memcpy functions are not in the ops table, so `Checked` does not wrap them. They call the
// checker here instead.
MutableBytes bytes_to_copy(ibv_dm* dm, Range range, const char* verb) {
  require(!check::is_on || check::Checker::get().is_usable(dm, verb), "it has been freed");
  return VerbsDm::of(dm).object->bytes_to_copy(range);
}

int memcpy_to_dm(ibv_dm* dm, std::uint64_t offset, const void* from, std::size_t length) {
  return or_errno([&] {
    const MutableBytes to = bytes_to_copy(dm, {offset, length}, "memcpy_to_dm");
    std::copy_n(static_cast<const std::byte*>(from), length, to.begin());
  });
}

int memcpy_from_dm(void* to, ibv_dm* dm, std::uint64_t offset, std::size_t length) {
  return or_errno([&] {
    std::ranges::copy(bytes_to_copy(dm, {offset, length}, "memcpy_from_dm"),
                      static_cast<std::byte*>(to));
  });
}

// Programs address device memory only by offset, so any requested alignment is trivially met.
ibv_dm* alloc_dm(ibv_context* ibv_context, ibv_alloc_dm_attr* attr) {
  return or_null([&] {
    Context& context = Context::of(ibv_context);
    Objects& objects = context.engine().objects();
    require(attr->comp_mask == 0, "unknown attribute");
    require(attr->length != 0 && attr->length <= objects.limits.max_dm_size, "size out of range");
    auto wrapper = std::make_unique<VerbsDm>();
    wrapper->object = create(objects.dms, attr->length, objects.dm_budget);
    static_cast<ibv_dm&>(*wrapper) = {ibv_context, memcpy_to_dm, memcpy_from_dm};
    return context.adopt(std::move(wrapper));
  });
}

}  // namespace

void add_dm_ops(abi::OpsTable& ops) {
  add_verb<alloc_dm>(ops, "alloc_dm");
  add_verb<VerbsDm::destroy>(ops, "free_dm");
}

}  // namespace verbena::provider
