#include "memory/mr.hpp"

#include <limits>

namespace verbena {

void Mr::Attributes::check() const {
  constexpr unsigned remote_change = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr unsigned known = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | remote_change |
                             IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_ZERO_BASED |
                             IBV_ACCESS_ON_DEMAND | newer::access_flush;
  constexpr std::uint64_t page_size = 4096;

  require((access & ~known) == 0, "unknown access flag");
  require(!(access & remote_change) || (access & IBV_ACCESS_LOCAL_WRITE),
          "remote write and atomic access need local write access");
  require(memory.length <= std::numeric_limits<std::uint64_t>::max() - std::max(iova, memory.start),
          "the range wraps");
  require(memory.start % page_size == iova % page_size,
          "address and IOVA differ in their page offset");
}

Mr::Mr(MemoryKeys::Lease key, Dependency<Pd> pd, const Attributes& attributes,
       AddressSpace* address_space, Dependency<Dm> dm)
    : key_{std::move(key)},
      pd_{std::move(pd)},
      dm_{std::move(dm)},
      protection_{pd_->protection()},
      attributes_{attributes},
      range_{attributes.range()},
      may_be_unmapped_{attributes.may_be_unmapped()},
      backing_{address_space ? address_space->make_backing(this->key(), has_changed_) : nullptr} {
  follow_memory();
}

void Mr::change(Dependency<Pd> pd, const Attributes& attributes, bool has_new_memory) {
  const bool was_on_demand = attributes_.is_on_demand();
  if (pd) pd_ = std::move(pd);
  protection_ = pd_->protection();
  attributes_ = attributes;
  range_ = attributes.range();
  may_be_unmapped_ = attributes.may_be_unmapped();
  if (has_new_memory || was_on_demand != attributes.is_on_demand()) follow_memory();
}

// An on-demand MR must reach whatever is mapped at the time of each access, so changes to its
// mappings are not tracked.
void Mr::follow_memory() {
  if (backing_) backing_->follow(attributes_.is_on_demand() ? Range{} : attributes_.memory);
}

}  // namespace verbena
