#pragma once

#include <memory>
#include <vector>

#include "progress/lanes.hpp"

namespace verbena {

// Has the packets for a block of QP numbers or communication IDs brought to this lane.
std::shared_ptr<const fabric::Registry::Block> claim_block(fabric::Registry& registry, Lane& lane);

// Gives out QP numbers, from a block of each lane's. Its lock is taken before a lane's.
class QpNumbers {
 public:
  QpNumbers(fabric::Registry& registry, const Lanes& lanes)
      : registry_{registry}, lanes_{lanes}, supplies_(lanes.size()) {}

  // No number of a block is given twice. The block returns to the registry with its last QP.
  Qp::Number allocate(unsigned lane);

 private:
  struct Supply {
    std::shared_ptr<const fabric::Registry::Block> block;
    std::uint32_t used = 0;
  };

  fabric::Registry& registry_;
  const Lanes& lanes_;
  Sync::Mutex mutex_;
  std::vector<Supply> supplies_;
};

}  // namespace verbena
