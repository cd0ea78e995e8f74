#pragma once

#include <infiniband/verbs.h>

#include <optional>
#include <span>

#include "objects/objects.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// The verbs that grant access to memory and take it away. When one of the latter returns, nothing
// reads or writes through the old key any more.
class MemoryVerbs {
 public:
  MemoryVerbs(Objects& objects, const Lanes& lanes) : objects_{objects}, lanes_{lanes} {}

  Ref<Mr> reg_mr(Handle<Pd> pd, const Mr::Attributes& attributes);
  Ref<Mr> reg_dm_mr(Handle<Pd> pd, Handle<Dm> dm, Range range, unsigned access);
  void dereg_mr(Handle<Mr> mr);

  // What is left empty stays as it is. The key stays too.
  struct Change {
    Handle<Pd> pd;
    std::optional<Range> memory;
    std::optional<unsigned> access;
  };
  void rereg_mr(Handle<Mr> mr, const Change& change);

  // Checks the ranges of on-demand MRs, and with `faults_in` brings in their pages.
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
