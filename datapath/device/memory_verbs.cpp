#include "device/memory_verbs.hpp"

#include <unistd.h>

#include <limits>

#include "os/mapping.hpp"

namespace verbena {
namespace {

// verbena does not pin memory. Populating the pages detects the unmapped ranges and missing
// permissions that would make pinning fail.
void check_registration(const Mr::Attributes& attributes) {
  attributes.check();
  require(!attributes.is_persistent() || !attributes.is_on_demand(),
          "on-demand memory cannot be persistent");
  if (attributes.is_on_demand()) return;
  // Linux counts the pages that the range touches, and refuses only a range that touches none.
  require(attributes.memory.length != 0 || attributes.memory.start % getpagesize() != 0,
          "the MR has no length");
  const Bytes memory{reinterpret_cast<const std::byte*>(attributes.memory.start),
                     attributes.memory.length};
  require(os::populate(memory,
                       (attributes.access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0),
          "the memory is not mapped with the rights asked for", EFAULT);
  require(!attributes.is_persistent() || os::is_backed_by_files(memory),
          "only a shared mapping of a file can be persistent");
}

}  // namespace

Ref<Mr> MemoryVerbs::reg_mr(Handle<Pd> pd, const Mr::Attributes& attributes) {
  check_registration(attributes);
  return create_with_key(objects_.mrs, objects_.keys, depend_on(objects_.pds, pd), attributes,
                         objects_.address_space);
}

Ref<Mr> MemoryVerbs::reg_dm_mr(Handle<Pd> pd, Handle<Dm> dm, Range range, unsigned access) {
  require((access & IBV_ACCESS_ZERO_BASED) &&
              !(access & (IBV_ACCESS_ON_DEMAND | newer::access_flush_persistent)),
          "an MR on device memory is zero-based, and neither on demand nor persistent");
  Dependency<Dm> memory = depend_on(objects_.dms, dm);
  const auto address = reinterpret_cast<std::uintptr_t>(memory->bytes(range).data());
  const Mr::Attributes attributes{{address, range.length}, address, access};
  attributes.check();
  return create_with_key(objects_.mrs, objects_.keys, depend_on(objects_.pds, pd), attributes,
                         nullptr, std::move(memory));
}

Ref<Mr> MemoryVerbs::alloc_null_mr(Handle<Pd> pd) {
  const Mr::Attributes attributes{.memory = {0, std::numeric_limits<std::uint64_t>::max()},
                                  .access = IBV_ACCESS_LOCAL_WRITE,
                                  .is_null = true};
  return create_with_key(objects_.mrs, objects_.keys, depend_on(objects_.pds, pd), attributes);
}

void MemoryVerbs::dereg_mr(Handle<Mr> mr) { require(objects_.mrs.destroy(mr, evictor())); }

void MemoryVerbs::rereg_mr(Handle<Mr> mr, const Change& change) {
  Mr::Attributes attributes;
  {
    const Ref<Mr> current = objects_.mrs.find(mr);
    require(current && !current->is_device_memory(), "no such MR, or it is on device memory");
    attributes = current->attributes();
  }
  if (change.memory)
    attributes = {*change.memory, change.memory->start, attributes.access, attributes.is_guarded};
  if (change.access) attributes.access = *change.access;
  check_registration(attributes);

  Dependency<Pd> pd = depend_on(objects_.pds, change.pd);
  require(objects_.mrs.modify(mr, evictor(), [&](Mr& hidden) {
    hidden.change(std::move(pd), attributes, change.memory.has_value());
  }));
}

void MemoryVerbs::advise_mr(Handle<Pd> pd, std::span<const ibv_sge> ranges, const Advice& advice) {
  const Protection protection = depend_on(objects_.pds, pd)->protection();
  for (const auto& [address, length, lkey] : ranges) {
    const Ref<Mr> mr = objects_.mrs.find(handle_of<Mr>(objects_.keys, wire::Key{lkey}));
    require(mr && mr->key() == wire::Key{lkey}, "no MR has that key", EFAULT);
    require(mr->attributes().is_on_demand(), "the MR is not on demand");
    require(mr->protection() == protection, "the MR is in another PD", EPERM);
    require(!advice.for_writing || (mr->attributes().access & IBV_ACCESS_LOCAL_WRITE),
            "the MR is not writable", EPERM);
    require(mr->grants(protection, {address, length}, 0), "the range runs past the MR", EFAULT);
    const auto memory = mr->memory_at({address, length}, 0);
    if (advice.faults_in && memory && !os::populate(memory->bytes, advice.for_writing))
      require(!advice.must_succeed, "the range has a hole", EFAULT);
  }
}

Ref<Mw> MemoryVerbs::alloc_mw(Handle<Pd> pd, ibv_mw_type type) {
  return create_with_key(objects_.mws, objects_.keys, depend_on(objects_.pds, pd), type);
}

void MemoryVerbs::dealloc_mw(Handle<Mw> mw) { require(objects_.mws.destroy(mw, evictor())); }

}  // namespace verbena
