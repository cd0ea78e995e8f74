#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/tuning.hpp"

namespace verbena {

// Decides whether a thread spins before it sleeps. Spinning helps only if the peer is running on
// another core and answers soon, so this goes by how the earlier spins have ended.
class SpinBackoff {
 public:
  bool should_spin() {
    if (skips_left_ == 0) return true;
    --skips_left_;
    return false;
  }
  // A spin that fails wastes much more time than one that succeeds saves. So it takes several hits
  // to make up for one miss.
  void on_hit() { skips_ = skips_ * 7 / 8; }
  void on_miss() { skips_left_ = skips_ = std::min(2 * skips_ + 1, tuning::most_skipped_spins); }

 private:
  std::uint32_t skips_ = 0;
  std::uint32_t skips_left_ = 0;
};

// The spin at the start of one wait. It tells the thread's back-off how it has ended.
class Spin {
 public:
  // False once it is time to sleep. The first call decides whether to spin at all.
  bool goes_on(SpinBackoff& backoff, Time now) {
    if (!std::exchange(has_begun_, true) && backoff.should_spin()) end_ = now + tuning::spin_length;
    if (end_ != never && now >= end_) {
      backoff.on_miss();
      end_ = never;
    }
    return end_ != never;
  }
  // Ends the spin, or forgoes it, without counting a hit or a miss.
  void skip() {
    has_begun_ = true;
    end_ = never;
  }
  void on_wait_over(SpinBackoff& backoff) const {
    if (end_ != never) backoff.on_hit();
  }

 private:
  bool has_begun_ = false;
  Time end_ = never;  // `never` unless it is spinning.
};

}  // namespace verbena
