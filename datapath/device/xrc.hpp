#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>

#include "objects/objects.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Looks up the XRC objects that a program can open by name: a domain by its file, and a receive QP
// by its number. Its lock is taken before a lane's.
class XrcNames {
 public:
  XrcNames(Objects& objects, const Lanes& lanes, fabric::Registry& registry)
      : objects_{objects}, lanes_{lanes}, registry_{registry} {}

  // If `fd` is -1, this creates a new, unnamed domain. `flags` may hold O_CREAT and O_EXCL.
  Handle<Xrcd> open_xrcd(int fd, int flags, ContextId context);

  // Makes a new receive QP known to `open_qp`.
  void add(wire::Qpn qpn, Handle<Qp> qp);
  Ref<Qp> open_qp(Handle<Xrcd> xrcd, wire::Qpn qpn, Listener async);
  // Closes the QP for one opener. If other openers remain, it consumes the reference and returns
  // true. Otherwise it returns false and leaves the reference, so that the caller can destroy the
  // QP.
  bool close_qp(Ref<Qp>& qp, std::uint64_t element);

 private:
  using Inode = std::pair<dev_t, ino_t>;

  std::shared_ptr<const XrcDomain> domain_of(int fd, int flags);
  unsigned next_lane() { return static_cast<unsigned>(domains_made_++ % lanes_.size()); }

  Objects& objects_;
  const Lanes& lanes_;
  fabric::Registry& registry_;
  Sync::Mutex mutex_;
  std::size_t domains_made_ = 0;
  std::map<Inode, std::weak_ptr<const XrcDomain>> domains_;
  std::map<wire::Qpn, Handle<Qp>> receive_qps_;
};

}  // namespace verbena
