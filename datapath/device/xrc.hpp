#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <mutex>

#include "objects/objects.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// What XRC lets a program find again by name: a domain by its file, and a receive QP by its number.
// The lock here is taken before a lane's.
class XrcNames {
 public:
  XrcNames(Objects& objects, const Lanes& lanes, fabric::Registry& registry)
      : objects_{objects}, lanes_{lanes}, registry_{registry} {}

  // With -1 for `fd` the domain is new, and has no name. `flags` are O_CREAT and O_EXCL.
  Handle<Xrcd> open_xrcd(int fd, int flags);

  // Makes a new receive QP known to `open_qp`.
  void add(wire::Qpn qpn, Handle<Qp> qp);
  Ref<Qp> open_qp(Handle<Xrcd> xrcd, wire::Qpn qpn, Listener async);
  // Takes one opener's reference. If that was the last opener it leaves the reference, for the
  // caller to destroy the QP with, and is false.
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
