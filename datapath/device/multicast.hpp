#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "objects/objects.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// This process's multicast groups. One lock covers finding and creating a group, so two joins can
// never make two of it. It is taken before a lane's.
class Multicast {
 public:
  Multicast(Objects& objects, const Lanes& lanes) : objects_{objects}, lanes_{lanes} {}

  // An attached QP cannot be destroyed. Attaching it again changes nothing.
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

  // The QP gets the group's datagrams while the hold lasts.
  Registration attach_in_lane(const Qp& qp, const wire::Gid& gid);
  Groups::iterator drop_if_empty(Groups::iterator group);

  Objects& objects_;
  const Lanes& lanes_;
  Sync::Mutex mutex_;
  // Of each lane, on each of its links. They are taken and dropped under the lane's lock.
  std::map<std::pair<unsigned, wire::Gid>, std::vector<Registration>> memberships_;
  Pool<Group> pool_{objects_.limits.max_mcast_grp};
  Groups groups_;
};

}  // namespace verbena
