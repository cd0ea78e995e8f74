#include "device/qp_numbers.hpp"

#include <mutex>

namespace verbena {

std::shared_ptr<const fabric::Registry::Block> claim_block(fabric::Registry& registry, Lane& lane) {
  return lane.update([&](Scheduler&, Links& links) {
    auto block = registry.claim(links.shm().endpoint());
    if (links.network()) links.network()->on_new_block(block->index());
    return block;
  });
}

Qp::Number QpNumbers::allocate(unsigned lane) {
  std::scoped_lock lock{mutex_};
  Supply& supply = supplies_[lane];
  if (!supply.block || supply.used == fabric::Registry::block_size)
    supply = {claim_block(registry_, *lanes_[lane])};
  Qp::Number number{supply.block->qpn(supply.used++)};
  number.claim = Registration::owning(supply.block);
  return number;
}

}  // namespace verbena
