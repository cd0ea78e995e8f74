#pragma once

#include <infiniband/verbs.h>

#include <mutex>
#include <optional>

#include "memory/mr.hpp"

namespace verbena {

// The QP through which memory is reached.
struct Accessor {
  Protection protection;
  // Empty for XRC, where one QP binds a window and another receives for it.
  std::optional<wire::Qpn> qpn;
};

// A memory window: a key of its own, with rights of its own, to a part of an MR. Type 1 serves its
// whole PD and is bound again at will. Type 2 serves the QP that bound it, until it is invalidated.
//
// QPs of any lane may bind it while others use it, so it has a lock of its own.
class Mw {
 public:
  using Lock = std::unique_lock<Sync::Mutex>;

  struct Bind {
    wire::Key window{};  // Its stem names the window, and its low byte is the new one.
    wire::Key mr{};
    Range range;
    unsigned access = 0;
  };

  Mw(MemoryKeys::Lease key, Dependency<Pd> pd, ibv_mw_type type);

  wire::Key first_key() const { return wire::Key{lease_.key()}; }
  ibv_mw_type type() const { return type_; }
  void for_each_dependency(auto visit) {
    std::scoped_lock lock{mutex_};
    visit(pd_);
    visit(binding_.mr);
  }

  // Each is false, and changes nothing, if the request breaks a rule. A bound window is a dependent
  // of its MR. `mr` was attached as it was found, so it cannot have been deregistered since.
  [[nodiscard]] bool bind(const Accessor& accessor, const Bind& request, Dependency<Mr> mr);
  [[nodiscard]] bool invalidate(const Accessor& accessor, wire::Key key);

  // The memory stays granted while `lock` is held, so nothing lands after an invalidation.
  std::optional<Memory> translate(const Accessor& accessor, wire::Key key, Range range,
                                  unsigned access, Lock& lock);

 private:
  struct Binding {
    Dependency<Mr> mr;  // Empty if the window is free.
    Bind request;
    std::optional<wire::Qpn> qpn;  // Empty if any QP of the PD will do.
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
