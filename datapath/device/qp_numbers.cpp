#include "device/qp_numbers.hpp"

#include <mutex>

namespace verbena {

std::shared_ptr<const shm::Registry::Block> lease_block(shm::Registry& registry, Lane& lane) {
  return lane.update([&](Scheduler&, Links& links) {
    auto block = registry.lease(links.shm().endpoint());
    if (links.network()) links.network()->on_new_claim();
    return block;
  });
}

Qp::Number QpNumbers::allocate(unsigned lane) {
  std::scoped_lock lock{mutex_};
  Supply& supply = supplies_[lane];
  if (!supply.block || supply.used == shm::Registry::block_size)
    supply = {lease_block(registry_, *lanes_[lane])};
  return {supply.block->qpn(supply.used++), supply.block};
}

}  // namespace verbena
