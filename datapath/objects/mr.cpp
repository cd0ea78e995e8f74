#include "objects/mr.hpp"

#include <infiniband/verbs.h>

#include <limits>

#include "base/error.hpp"

namespace verbena {

void Mr::check(const Attributes& attributes) {
  constexpr unsigned remote_change = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  constexpr unsigned supported = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | remote_change |
                                 IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB;
  constexpr unsigned known = supported | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND;
  constexpr std::uint64_t page_size = 4096;

  const auto& [memory, iova, access] = attributes;
  const auto address = reinterpret_cast<std::uintptr_t>(memory.data());
  require((access & ~known) == 0, "unknown access flag");
  require((access & ~supported) == 0, "unsupported access flag", EOPNOTSUPP);
  require(!(access & remote_change) || (access & IBV_ACCESS_LOCAL_WRITE),
          "remote write and atomic access need local write access");
  require(memory.size() <= std::numeric_limits<std::uint64_t>::max() - std::max(iova, address),
          "the range wraps");
  // So an atomic that is aligned on the wire is aligned in memory.
  require(address % page_size == iova % page_size, "address and IOVA differ in their page offset");
}

Ref<Mr> MrTable::create(Dependency<Pd> pd, const Mr::Attributes& attributes) {
  auto reservation = pool.reserve();
  require(static_cast<bool>(reservation), "too many MRs", ENOMEM);
  reservation.construct(std::move(pd), keys.lease(reservation.handle()), attributes);
  return std::move(reservation).publish();
}

}  // namespace verbena
