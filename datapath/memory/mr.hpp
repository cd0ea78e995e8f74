#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <variant>

#include "base/bytes.hpp"
#include "memory/address_space.hpp"
#include "memory/dm.hpp"
#include "memory/pd.hpp"
#include "memory/range.hpp"
#include "wire/headers.hpp"

namespace verbena {

class Mr;
class Mw;

// Regions and windows share one key space.
using MemoryKeys = KeyTable<std::variant<Handle<Mr>, Handle<Mw>>>;

constexpr std::uint32_t stem_of(wire::Key key) {
  return MemoryKeys::stem(static_cast<std::uint32_t>(key));
}

// The handle of the T that has this key's stem, or the null handle.
template <class T>
Handle<T> handle_of(MemoryKeys& keys, wire::Key key) {
  const auto name = keys.find(stem_of(key));
  const auto* handle = std::get_if<Handle<T>>(&name);
  return handle ? *handle : Handle<T>{};
}

// The program's memory, once a key has granted it.
struct Memory {
  MutableBytes bytes;
  bool may_have_holes = false;  // Then only a guarded copy may touch it.
};

// A memory region. It changes only while the pool hides it, so it is read without a lock.
class Mr {
 public:
  struct Attributes {
    // Throws a Refusal unless an MR can have these.
    void check() const;
    bool is_on_demand() const { return (access & IBV_ACCESS_ON_DEMAND) != 0; }
    bool may_have_holes() const { return is_on_demand() || is_guarded; }
    // The addresses that requests use.
    Range range() const { return {access & IBV_ACCESS_ZERO_BASED ? 0 : iova, memory.length}; }

    Range memory;  // An implicit on-demand MR spans all addresses, which no pointer can.
    std::uint64_t iova = 0;
    unsigned access = 0;      // ibv_access_flags
    bool is_guarded = false;  // A hole gives an error completion, as it does on demand.
  };

  // Without an `address_space`, the memory is taken to stay mapped.
  Mr(MemoryKeys::Lease key, Dependency<Pd> pd, const Attributes& attributes,
     AddressSpace* address_space = nullptr, Dependency<Dm> dm = {});

  // Both the L_Key and the R_Key.
  wire::Key key() const { return wire::Key{key_.key()}; }
  Protection protection() const { return protection_; }
  const Attributes& attributes() const { return attributes_; }
  bool is_device_memory() const { return static_cast<bool>(dm_); }
  void for_each_dependency(auto visit) const {
    visit(pd_);
    visit(dm_);
  }

  // Whether a QP of `protection` has the rights `access` to all of `range`.
  bool grants(Protection protection, Range range, unsigned access) const {
    return protection == protection_ && (attributes_.access & access) == access &&
           range_.contains(range);
  }
  // For a range and rights that it grants. Empty if the program has taken the memory away.
  std::optional<Memory> memory_at(Range range, unsigned access) const {
    const std::uintptr_t address = attributes_.memory.start + (range.start - range_.start);
    bool may_have_holes = may_have_holes_;
    // Whoever sets the flag then takes each lane's lock, before the memory goes.
    if (has_changed_.load(std::memory_order_relaxed)) [[unlikely]] {
      const Backing::Access verdict = backing_->check({address, range.length}, access & writing);
      if (verdict == Backing::Access::refused) return std::nullopt;
      may_have_holes = may_have_holes || verdict == Backing::Access::guarded;
    }
    return Memory{{reinterpret_cast<std::byte*>(address), range.length}, may_have_holes};
  }

  // Only from Pool::modify. With an empty `pd` it stays in its own.
  void change(Dependency<Pd> pd, const Attributes& attributes, bool has_new_memory);

 private:
  static constexpr unsigned writing =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;

  void follow_memory();

  MemoryKeys::Lease key_;
  Dependency<Pd> pd_;
  Dependency<Dm> dm_;
  Protection protection_;
  Attributes attributes_;
  // These follow from the attributes, and every packet needs them.
  Range range_;
  bool may_have_holes_;
  std::atomic<bool> has_changed_{false};
  const std::unique_ptr<Backing> backing_;
};

}  // namespace verbena
