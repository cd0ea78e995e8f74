#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.hpp"
#include "objects/limits.hpp"
#include "objects/pd.hpp"
#include "objects/pooled.hpp"
#include "wire/headers.hpp"

namespace verbena {

// Addresses as requests give them. This is the only place that compares them, and it never adds a
// length to an address, so nothing can wrap.
struct Range {
  bool contains(const Range& inner) const {
    return inner.start >= start && inner.length <= length &&
           inner.start - start <= length - inner.length;
  }

  std::uint64_t start = 0;
  std::uint64_t length = 0;
};

// A memory region. It never changes, so any thread with a reference may use it.
class Mr {
 public:
  struct Attributes {
    MutableBytes memory;
    std::uint64_t iova = 0;  // The address that requests use for its first byte.
    unsigned access = 0;     // ibv_access_flags
  };

  // Throws a Refusal unless an MR can have these attributes.
  static void check(const Attributes& attributes);

  Mr(Dependency<Pd> pd, KeyTable<Mr>::Lease key, const Attributes& attributes)
      : pd_{std::move(pd)}, key_{std::move(key)}, attributes_{attributes} {}

  // Both the L_Key and the R_Key.
  wire::Key key() const { return wire::Key{key_.key()}; }

  // The memory under `range`, if a QP of `pd` has the rights `access` to all of it.
  std::optional<MutableBytes> translate(const Pd& pd, Range range, unsigned access) const {
    const auto& [memory, iova, granted] = attributes_;
    if (&pd != pd_.get() || (granted & access) != access ||
        !Range{iova, memory.size()}.contains(range))
      return std::nullopt;
    return memory.subspan(range.start - iova, range.length);
  }

 private:
  Dependency<Pd> pd_;
  KeyTable<Mr>::Lease key_;
  Attributes attributes_;
};

// The pool of MRs, and the keys that name them on the wire.
struct MrTable {
  explicit MrTable(std::uint32_t seed) : keys{seed} {}

  Ref<Mr> create(Dependency<Pd> pd, const Mr::Attributes& attributes);

  KeyTable<Mr> keys;
  Pool<Mr> pool{limits::max_mr};
};

// One lane's view of the MRs. What it returns is valid while the lane stays locked, because
// deregistration has to lock the lane to evict from this cache.
class MrCache {
 public:
  explicit MrCache(MrTable& table) : table_{table} {}

  std::optional<MutableBytes> translate(wire::Key key, const Pd& pd, Range range, unsigned access) {
    const auto name = static_cast<std::uint32_t>(key);
    const Mr* mr = cache_.find(name, [&] { return table_.pool.find(table_.keys.find(name)); });
    return mr ? mr->translate(pd, range, access) : std::nullopt;
  }

  void evict(const Mr& mr) { cache_.evict(static_cast<std::uint32_t>(mr.key())); }

 private:
  MrTable& table_;
  RefCache<Mr> cache_;
};

}  // namespace verbena
