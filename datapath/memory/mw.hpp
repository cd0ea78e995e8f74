#pragma once

#include <infiniband/verbs.h>

#include <mutex>
#include <optional>

#include "memory/mr.hpp"

namespace verbena {

// Identifies the QP that makes a memory access, for the PD and window checks.
struct Accessor {
  Protection protection;
  // Empty for XRC, where the QP that binds a window is not the QP that receives requests for it.
  std::optional<wire::Qpn> qpn;
};

// A memory window, which gives access to part of an MR with its own key and access rights. A type 1
// window can be used through any QP of its PD, and can be rebound at any time. A type 2 window can
// be used only through the QP that bound it, and stays bound until it is invalidated.
//
// A QP on one lane may bind the window while QPs on other lanes use it, so it has its own lock.
class Mw {
 public:
  using Lock = std::unique_lock<Sync::Mutex>;

  struct Bind {
    // The window's new R_Key. The upper 24 bits identify the window, and only the low byte changes.
    wire::Key window{};
    wire::Key mr{};
    Range range;
    unsigned access = 0;

    Range as_addressed() const {
      return {access & IBV_ACCESS_ZERO_BASED ? 0 : range.start, range.length};
    }
  };

  Mw(MemoryKeys::Lease key, Dependency<Pd> pd, ibv_mw_type type);

  wire::Key first_key() const { return wire::Key{lease_.key()}; }
  ibv_mw_type type() const { return type_; }
  void for_each_dependency(auto visit) {
    std::scoped_lock lock{mutex_};
    visit(pd_);
    visit(binding_.mr);
  }

  // Both return false and change nothing if the request is invalid. A bound window holds a
  // Dependency on its MR. The caller gets `mr` from Pool::depend_on, which looks up and attaches in
  // one step, so the MR cannot have been deregistered since the lookup.
  [[nodiscard]] bool bind(const Accessor& accessor, const Bind& request, Dependency<Mr> mr);
  [[nodiscard]] bool invalidate(const Accessor& accessor, wire::Key key);

  // Checks a remote access, and leaves the window locked by `lock`. The window cannot be
  // invalidated while the caller holds `lock`, so no data is written after an invalidation.
  std::optional<Memory> translate(const Accessor& accessor, wire::Key key, Range range,
                                  unsigned access, Lock& lock);

  // The addresses that requests use for the bound memory.
  Range range();

 private:
  struct Binding {
    Dependency<Mr> mr;  // Empty if the window is not bound.
    Bind request;
    std::optional<wire::Qpn> qpn;  // Empty if any QP of the PD may use the window.
  };

  bool is_open_to(const Accessor& accessor, wire::Key key) const;
  bool may_cover(const Bind& request, const Mr* mr) const;

  const MemoryKeys::Lease lease_;
  const Dependency<Pd> pd_;
  const ibv_mw_type type_;
  Sync::Mutex mutex_;
  Binding binding_;
};

}  // namespace verbena
