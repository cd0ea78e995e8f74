#include "dispatch/links.hpp"

namespace verbena {

Links::Links(const Shared& shared, unsigned lane, Wiring wiring)
    : shm_{shared.registry, shared.peers, lane},
      network_{std::move(wiring.network)},
      are_lossless_{!network_ && !wiring.faults.any()} {
  all_.push_back(std::make_unique<fault::FaultyLink>(shm_, wiring.faults, wiring.seed));
  if (wiring.capture) tap_.emplace(*wiring.capture);
  if (network_)
    all_.push_back(std::make_unique<fault::FaultyLink>(*network_, wiring.faults, wiring.seed));
}

Time Links::prepare_to_sleep(Doorbell doorbell, Time now) {
  if (!shm_.request_doorbell(doorbell)) return now;
  return std::min(deadline(), network_ ? network_->before_sleep(now) : never);
}

std::unique_ptr<wire::Path> Links::wrap(unsigned index, std::unique_ptr<LinkPath> path,
                                        const wire::Route& route) {
  const bool is_tapped = tap_ && !path->ends_in_this_process();
  auto faulty = all_[index]->wrap(std::move(path));
  return is_tapped ? tap_->wrap(std::move(faulty), route) : std::move(faulty);
}

}  // namespace verbena
