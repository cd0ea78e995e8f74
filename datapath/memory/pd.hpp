#pragma once

#include <memory>
#include <memory_resource>

#include "base/pooled.hpp"

namespace verbena {

// A thread domain, by which the program promises that only one thread uses the domain's QPs. The
// promise is not exploited: lanes take their locks anyway.
struct Td {};

// The ibv_context that an object was made in, for `rdma resource`.
struct ContextId {
  std::uint32_t number = 0;
  std::uint8_t device = 0;
};

class Pd;

// Identifies a protection domain. A QP may use the MRs and MWs whose Protection equals its own. The
// value does not keep the PD alive, and is never reused for a later PD.
using Protection = Handle<Pd>;

// A protection domain, or a parent domain (ibv_alloc_parent_domain) that wraps one.
class Pd {
 public:
  // The extra parts of a parent domain. A parent domain has the same Protection as its `base`.
  struct Parent {
    Dependency<Pd> base;
    Dependency<Td> td;
    std::unique_ptr<std::pmr::memory_resource> memory;  // The program's own allocator, or null.
  };

  static Ref<Pd> create(Pool<Pd>& pool, Parent parent = {}, ContextId context = {}) {
    auto reservation = reserve(pool);
    const Protection protection = parent.base ? parent.base->protection() : reservation.handle();
    reservation.construct(protection, std::move(parent), context);
    return std::move(reservation).publish();
  }

  Pd(Protection protection, Parent parent, ContextId context)
      : protection_{protection}, parent_{std::move(parent)}, context_{context} {}

  Protection protection() const { return protection_; }
  ContextId context() const { return context_; }
  void for_each_dependency(auto visit) const {
    visit(parent_.base);
    visit(parent_.td);
  }

  // Returns the allocator for the queues of objects in `pd`. `pd` may be null.
  static std::pmr::memory_resource* memory_of(const Pd* pd) {
    return pd && pd->parent_.memory ? pd->parent_.memory.get() : std::pmr::new_delete_resource();
  }

 private:
  Protection protection_;
  Parent parent_;
  ContextId context_;
};

}  // namespace verbena
