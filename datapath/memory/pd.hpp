#pragma once

#include <memory>
#include <memory_resource>

#include "base/pooled.hpp"

namespace verbena {

// A thread domain is the program's promise that one thread uses its QPs. Lanes lock regardless.
struct Td {};

class Pd;

// The identity of a protection domain: a QP may use the MRs and windows that share its own. It is
// weak, and no later PD ever has the same.
using Protection = Handle<Pd>;

class Pd {
 public:
  // What makes a PD a parent domain, which protects as its `base` does.
  struct Parent {
    Dependency<Pd> base;
    Dependency<Td> td;
    std::unique_ptr<std::pmr::memory_resource> memory;  // Null unless the program allocates.
  };

  static Ref<Pd> create(Pool<Pd>& pool, Parent parent = {}) {
    auto reservation = reserve(pool);
    const Protection protection = parent.base ? parent.base->protection() : reservation.handle();
    reservation.construct(protection, std::move(parent));
    return std::move(reservation).publish();
  }

  Pd(Protection protection, Parent parent) : protection_{protection}, parent_{std::move(parent)} {}

  Protection protection() const { return protection_; }
  void for_each_dependency(auto visit) const {
    visit(parent_.base);
    visit(parent_.td);
  }

  // Where the queues of objects in `pd` lie. It may be null.
  static std::pmr::memory_resource* memory_of(const Pd* pd) {
    return pd && pd->parent_.memory ? pd->parent_.memory.get() : std::pmr::new_delete_resource();
  }

 private:
  Protection protection_;
  Parent parent_;
};

}  // namespace verbena
