#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <variant>

#include "base/bytes.hpp"
#include "base/newer_verbs.hpp"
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

// Returns the handle of the MR or MW whose key has the same stem (upper 24 bits) as `key`. Returns
// the null handle if there is no such object of type T.
template <class T>
Handle<T> handle_of(MemoryKeys& keys, wire::Key key) {
  const auto name = keys.find(stem_of(key));
  const auto* handle = std::get_if<Handle<T>>(&name);
  return handle ? *handle : Handle<T>{};
}

// A range of the program's memory that has passed the key, bounds and access checks.
struct Memory {
  MutableBytes bytes;
  bool may_be_unmapped = false;  // If set, pages may be unmapped, so only a guarded copy is safe.
  bool is_null = false;          // If set, no memory is there: it reads as zeros, and drops writes.
};

// A memory region. It is changed only inside Pool::modify, while no other thread has a reference to
// it, so it can be read without a lock.
class Mr {
 public:
  struct Attributes {
    // Throws a Refusal unless these attributes are valid for an MR.
    void check() const;
    bool is_on_demand() const { return (access & IBV_ACCESS_ON_DEMAND) != 0; }
    bool may_be_unmapped() const { return is_on_demand() || is_guarded || is_null; }
    bool is_persistent() const { return (access & newer::access_flush_persistent) != 0; }
    // The MR's range in the addresses that work requests and packets use.
    Range range() const { return {access & IBV_ACCESS_ZERO_BASED ? 0 : iova, memory.length}; }

    // The MR's virtual addresses. They are integers because an implicit on-demand MR spans the
    // whole address space, which a pointer and a size cannot describe.
    Range memory;
    std::uint64_t iova = 0;
    unsigned access = 0;  // ibv_access_flags
    // If set, access to an unmapped page gives an error completion, as with an on-demand MR.
    bool is_guarded = false;
    bool is_null = false;  // From ibv_alloc_null_mr.
  };

  // Without an `address_space`, the memory is assumed to stay mapped.
  Mr(MemoryKeys::Lease key, Dependency<Pd> pd, const Attributes& attributes,
     AddressSpace* address_space = nullptr, Dependency<Dm> dm = {});

  // One key serves as both the L_Key and the R_Key.
  wire::Key key() const { return wire::Key{key_.key()}; }
  Protection protection() const { return protection_; }
  const Attributes& attributes() const { return attributes_; }
  bool is_device_memory() const { return static_cast<bool>(dm_); }
  void for_each_dependency(auto visit) const {
    visit(pd_);
    visit(dm_);
  }

  // Whether a QP in the PD `protection` has all the `access` rights to the whole of `range`.
  bool grants(Protection protection, Range range, unsigned access) const {
    return protection == protection_ && (attributes_.access & access) == access &&
           range_.contains(range);
  }
  // Returns the memory for a range and rights that `grants` has accepted. Returns nothing if the
  // program has since unmapped the memory, or otherwise made it inaccessible.
  std::optional<Memory> memory_at(Range range, unsigned access) const {
    const std::uintptr_t address = attributes_.memory.start + (range.start - range_.start);
    bool may_be_unmapped = may_be_unmapped_;
    // A relaxed load is enough: the thread that sets the flag then takes each lane's lock before it
    // changes the mapping.
    if (has_changed_.load(std::memory_order_relaxed)) [[unlikely]] {
      const Backing::Access verdict = backing_->check({address, range.length}, access & writing);
      if (verdict == Backing::Access::refused) return std::nullopt;
      may_be_unmapped = may_be_unmapped || verdict == Backing::Access::guarded;
    }
    return Memory{{reinterpret_cast<std::byte*>(address), range.length},
                  may_be_unmapped,
                  attributes_.is_null};
  }

  // Re-registers the MR. Call this only from Pool::modify. If `pd` is empty, the MR keeps its PD.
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
  // These two are derived from the attributes, and cached because every packet needs them.
  Range range_;
  bool may_be_unmapped_;
  std::atomic<bool> has_changed_{false};
  const std::unique_ptr<Backing> backing_;
};

}  // namespace verbena
