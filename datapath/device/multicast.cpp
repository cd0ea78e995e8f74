#include "device/multicast.hpp"

namespace verbena {

void Multicast::attach(const Ref<Qp>& qp, const wire::Gid& gid) {
  require(qp->type() == IBV_QPT_UD && gid.is_multicast(),
          "the QP must be UD, and the GID must be multicast");
  std::scoped_lock lock{mutex_};
  const auto add_to = [&](Group& group) {
    if (group.members.contains(qp->number())) return;
    require(group.members.size() < objects_.limits.max_mcast_qp_attach, "the group is full",
            ENOMEM);
    group.members.emplace(qp->number(),
                          Member{depend_on(objects_.qps, qp.handle()), attach_in_lane(*qp, gid)});
  };
  if (const auto found = groups_.find(gid); found != groups_.end()) return add_to(*found->second);

  auto reservation = reserve(pool_);
  add_to(reservation.construct());
  Ref<Group>& entry = groups_[gid];
  entry = std::move(reservation).publish();
}

Registration Multicast::attach_in_lane(const Qp& qp, const wire::Gid& gid) {
  Lane& lane = *lanes_[qp.lane()];
  const std::pair key{qp.lane(), gid};
  Registration registration{[this, &lane, key, qpn = qp.number()] {
    lane.inspect([&](Scheduler& scheduler) {
      scheduler.detach(key.second, qpn);
      if (!scheduler.has_members(key.second)) memberships_.erase(key);
    });
  }};
  lane.update([&](Scheduler& scheduler, Links& links) {
    if (!memberships_.contains(key)) {
      std::vector<Registration> on_each_link;
      for (const auto& link : links.all()) on_each_link.push_back(link->link().join(gid));
      memberships_.emplace(key, std::move(on_each_link));
    }
    scheduler.attach(gid, qp.number());
  });
  return registration;
}

void Multicast::detach(const Qp& qp, const wire::Gid& gid) {
  std::scoped_lock lock{mutex_};
  const auto group = groups_.find(gid);
  require(group != groups_.end() && group->second->members.erase(qp.number()) != 0,
          "the QP is not attached to that group");
  drop_if_empty(group);
}

void Multicast::detach_from_all(const Qp& qp) {
  std::scoped_lock lock{mutex_};
  for (auto group = groups_.begin(); group != groups_.end(); group = drop_if_empty(group))
    group->second->members.erase(qp.number());
}

// Returns the iterator that follows `group`.
Multicast::Groups::iterator Multicast::drop_if_empty(Groups::iterator group) {
  const auto next = std::next(group);
  if (group->second->members.empty())
    pool_.destroy(group->second.handle(), [&](Group&) { groups_.erase(group); });
  return next;
}

}  // namespace verbena
