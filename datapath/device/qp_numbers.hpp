#pragma once

#include <memory>
#include <vector>

#include "progress/lanes.hpp"

namespace verbena {

// Claims a block of QP numbers or communication IDs, and has its packets steered to `lane`.
std::shared_ptr<const fabric::Registry::Block> claim_block(fabric::Registry& registry, Lane& lane);

// Allocates QP numbers, from a separate block for each lane. Its lock is taken before a lane's.
class QpNumbers {
 public:
  QpNumbers(fabric::Registry& registry, const Lanes& lanes)
      : registry_{registry}, lanes_{lanes}, supplies_(lanes.size()) {}

  // No number in a block is used twice. The block is released to the registry when its last QP is
  // destroyed.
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
