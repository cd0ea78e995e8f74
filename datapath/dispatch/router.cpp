#include "dispatch/router.hpp"

#include "os/log.hpp"
#include "transport/unreliable/lossy_path.hpp"

namespace verbena {
namespace {

// A datagram has no connection whose end would close its path, or show that the peer has moved.
constexpr Duration path_lifetime = 10s;

}  // namespace

std::span<wire::Path* const> LaneRouter::paths_to(const DatagramTarget& target, World& world) {
  if (world.now >= renew_at_) {
    previous_ = std::exchange(current_, {});
    renew_at_ = world.now + path_lifetime;
  }
  found_.clear();
  const auto& [route, is_local] = target.destination;
  const bool is_group = route.destination.is_multicast();
  if (is_group)
    for (const shm::Endpoint member : registry_.members_of(route.destination))
      add({target.qpn, true, member, route}, world);
  if (!is_group || !is_local) add({target.qpn, is_local, {}, route}, world);
  return found_;
}

void LaneRouter::add(const Way& way, World& world) {
  const auto [entry, is_new] = current_.try_emplace(way);
  try {
    if (is_new) entry->second = std::make_unique<LossyPath>(open(way), world);
  } catch (const Error& error) {
    os::log(error.what());
  }
  if (entry->second)
    found_.push_back(entry->second.get());
  else
    ++world.counters.abandoned_pkts;
}

std::unique_ptr<wire::Path> LaneRouter::open(const Way& way) const {
  if (!way.is_local) return links_.open_network_path(way.route, way.qpn);
  return links_.open_local_datagram_path(
      way.route, way.member != shm::Endpoint::none ? way.member : registry_.find(way.qpn), way.qpn);
}

}  // namespace verbena
