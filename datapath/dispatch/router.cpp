#include "dispatch/router.hpp"

#include "fabric/outsiders.hpp"
#include "os/log.hpp"
#include "transport/unreliable/lossy_path.hpp"

namespace verbena {
namespace {

// Paths expire, since UD has no disconnect that would close one or show that the peer has moved.
constexpr Duration path_lifetime = 10s;

}  // namespace

std::span<wire::Path* const> LaneRouter::paths_to(const DatagramTarget& target,
                                                  TaskContext& context) {
  if (context.now >= renew_at_) {
    previous_ = std::exchange(current_, {});
    renew_at_ = context.now + path_lifetime;
  }
  found_.clear();
  const auto& [route, is_local, addressing] = target.destination;
  const bool is_group = route.destination.is_multicast();
  if (is_group)
    for (const fabric::Endpoint member : registry_.members_of(route.destination))
      add({target.qpn, true, member, route}, context);
  if (!is_group || !is_local) add({target.qpn, is_local, {}, route}, context);
  return found_;
}

void LaneRouter::add(const PathKey& key, TaskContext& context) {
  const auto [entry, is_new] = current_.try_emplace(key);
  try {
    if (is_new) entry->second = std::make_unique<LossyPath>(open(key), context);
  } catch (const Error& error) {
    os::log(error.what());
  }
  if (entry->second)
    found_.push_back(entry->second.get());
  else
    ++context.counters.abandoned_pkts;
}

std::unique_ptr<wire::Path> LaneRouter::open(const PathKey& key) const {
  if (!key.is_local) return links_.open_network_path(key.route, key.qpn);
  const auto owner = key.member != fabric::Endpoint::none ? key.member : registry_.find(key.qpn);
  if (owner == fabric::Endpoint::none) explain_missing_datagram_qp(registry_, key.qpn);
  return links_.open_local_datagram_path(key.route, owner, key.qpn);
}

}  // namespace verbena
