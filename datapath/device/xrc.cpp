#include "device/xrc.hpp"

#include <boost/container_hash/hash.hpp>
#include <fcntl.h>
#include <sys/stat.h>

namespace verbena {
namespace {

struct NamedDomain : XrcDomain {
  // The file is kept open so that a new file cannot reuse its inode number. It is opened with
  // O_PATH, so that closing it does not release the program's locks on the file.
  os::Fd inode;
  Registration mark;  // Tells other processes that the domain exists.
};

}  // namespace

Handle<Xrcd> XrcNames::open_xrcd(int fd, int flags, ContextId context) {
  std::scoped_lock lock{mutex_};
  auto domain =
      fd == -1 ? std::make_shared<XrcDomain>(XrcDomain{next_lane()}) : domain_of(fd, flags);
  return create(objects_.xrcds, Xrcd{std::move(domain), context}).handle();
}

std::shared_ptr<const XrcDomain> XrcNames::domain_of(int fd, int flags) {
  struct stat status {};
  require(fstat(fd, &status) == 0, "no such descriptor", EBADF);
  const Inode inode{status.st_dev, status.st_ino};
  const std::size_t name = boost::hash_value(inode);

  std::erase_if(domains_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const XrcDomain>& known = domains_[inode];
  std::shared_ptr<const XrcDomain> domain = known.lock();
  const bool exists = domain || registry_.is_marked_by_another(name);
  require(exists || (flags & O_CREAT), "the file has no XRC domain", EAGAIN);
  require(!exists || !(flags & O_EXCL), "the file has an XRC domain already");
  if (domain) return domain;

  os::Fd file{open(fmt::format("/proc/thread-self/fd/{}", fd).c_str(), O_PATH | O_CLOEXEC)};
  if (!file)  // After chroot there may be no /proc.
    file = {fcntl(fd, F_DUPFD_CLOEXEC, 0), "hold the XRC domain's file"};
  const auto is_open_elsewhere = [this, name] { return registry_.is_marked_by_another(name); };
  known = domain = std::make_shared<NamedDomain>(
      NamedDomain{{next_lane(), is_open_elsewhere}, std::move(file), registry_.mark(name)});
  return domain;
}

void XrcNames::add(wire::Qpn qpn, Handle<Qp> qp) {
  std::scoped_lock lock{mutex_};
  receive_qps_[qpn] = qp;
}

Ref<Qp> XrcNames::open_qp(Handle<Xrcd> xrcd, wire::Qpn qpn, Listener async) {
  Qp::Opener opener{std::move(async), depend_on(objects_.xrcds, xrcd)};
  std::scoped_lock lock{mutex_};
  const auto found = receive_qps_.find(qpn);
  Ref<Qp> qp = found != receive_qps_.end() ? objects_.qps.find(found->second) : Ref<Qp>{};
  if (!qp && opener.xrcd->domain->is_open_elsewhere())
    throw Error{EOPNOTSUPP, "ibv_open_qp: this process has no receive QP {:#x}, and {}",
                static_cast<std::uint32_t>(qpn), XrcDomain::is_not_shared};
  require(qp && qp->domain() == opener.xrcd->domain.get(), "the domain has no such receive QP");
  lanes_[qp->lane()]->inspect([&](Scheduler&) { qp->open(std::move(opener)); });
  return qp;
}

bool XrcNames::close_qp(Ref<Qp>& qp, std::uint64_t element) {
  std::scoped_lock lock{mutex_};
  const bool lives_on = lanes_[qp->lane()]->inspect([&](Scheduler&) { return qp->close(element); });
  if (lives_on)
    qp = {};
  else
    receive_qps_.erase(qp->number());
  return lives_on;
}

}  // namespace verbena
