#pragma once

#include <infiniband/verbs.h>

#include <optional>
#include <span>

#include "objects/objects.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Implements the verbs that grant or revoke access to memory. Once a revoking verb has returned,
// nothing reads or writes through the old key.
class MemoryVerbs {
 public:
  MemoryVerbs(Objects& objects, const Lanes& lanes) : objects_{objects}, lanes_{lanes} {}

  Ref<Mr> reg_mr(Handle<Pd> pd, const Mr::Attributes& attributes);
  Ref<Mr> reg_dm_mr(Handle<Pd> pd, Handle<Dm> dm, Range range, unsigned access);
  Ref<Mr> alloc_null_mr(Handle<Pd> pd);
  void dereg_mr(Handle<Mr> mr);

  // The changes that `rereg_mr` makes. An empty field keeps its old value. The key never changes.
  struct Change {
    Handle<Pd> pd;
    std::optional<Range> memory;
    std::optional<unsigned> access;
  };
  void rereg_mr(Handle<Mr> mr, const Change& change);

  // `advise_mr` validates ranges of on-demand MRs. With `faults_in` it also faults in their pages.
  struct Advice {
    bool for_writing = false;
    bool faults_in = false;
    bool must_succeed = false;
  };
  void advise_mr(Handle<Pd> pd, std::span<const ibv_sge> ranges, const Advice& advice);

  Ref<Mw> alloc_mw(Handle<Pd> pd, ibv_mw_type type);
  void dealloc_mw(Handle<Mw> mw);

 private:
  auto evictor() const {
    return [this](const auto& retiring) {
      for (const auto& lane : lanes_)
        lane->inspect([&](Scheduler& scheduler) { scheduler.context().keys.evict(retiring); });
    };
  }

  Objects& objects_;
  const Lanes& lanes_;
};

}  // namespace verbena
