#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "objects/objects.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// Tracks which of this process's QPs are attached to each multicast group. One lock covers both
// looking up and creating a group, so concurrent attaches cannot create it twice. That lock is
// taken before a lane's.
class Multicast {
 public:
  Multicast(Objects& objects, const Lanes& lanes) : objects_{objects}, lanes_{lanes} {}

  // An attached QP cannot be destroyed. Attaching a QP to the same group twice has no further
  // effect.
  void attach(const Ref<Qp>& qp, const wire::Gid& gid);
  void detach(const Qp& qp, const wire::Gid& gid);
  void detach_from_all(const Qp& qp);

 private:
  struct Member {
    Dependency<Qp> qp;
    Registration place_in_lane;
  };
  struct Group {
    std::map<wire::Qpn, Member> members;
  };
  using Groups = std::map<wire::Gid, Ref<Group>>;

  // The QP receives the group's datagrams for as long as the returned Registration lives.
  Registration attach_in_lane(const Qp& qp, const wire::Gid& gid);
  Groups::iterator drop_if_empty(Groups::iterator group);

  Objects& objects_;
  const Lanes& lanes_;
  Sync::Mutex mutex_;
  // For each lane and group, the memberships on each of the lane's links. They are added and
  // removed under that lane's lock.
  std::map<std::pair<unsigned, wire::Gid>, std::vector<Registration>> memberships_;
  Pool<Group> pool_{objects_.limits.max_mcast_grp};
  Groups groups_;
};

}  // namespace verbena
