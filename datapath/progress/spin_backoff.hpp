#pragma once

#include <algorithm>
#include <cstdint>

#include "base/tuning.hpp"

namespace verbena {

// Decides whether a thread spins before it sleeps. A spin pays only if the peer is running on
// another core and answers soon, which shows in how the earlier ones ended.
class SpinBackoff {
 public:
  bool should_spin() {
    if (skips_left_ == 0) return true;
    --skips_left_;
    return false;
  }
  // A miss wastes much more than a hit saves, so it takes several hits to make up for one.
  void on_hit() { skips_ = skips_ * 7 / 8; }
  void on_miss() { skips_left_ = skips_ = std::min(2 * skips_ + 1, tuning::most_skipped_spins); }

 private:
  std::uint32_t skips_ = 0;
  std::uint32_t skips_left_ = 0;
};

}  // namespace verbena
