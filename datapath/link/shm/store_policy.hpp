#pragma once

#include <cstdint>

#include "base/tuning.hpp"
#include "link/shm/ring.hpp"

namespace verbena::shm {

// Chooses between ordinary and streaming (non-temporal) stores for copying long payloads into a
// ring. Between cores that share a cache, ordinary stores are faster. Between other cores,
// streaming through memory can be three times as fast.
//
// A hypervisor may move virtual cores at any time, without telling the guest. So the writer times
// each lap of the ring, occasionally tries the other kind of store for two laps, and keeps the
// faster kind.
class StorePolicy {
 public:
  static constexpr std::uint64_t lap_length = ring_length;  // In bytes.

  bool streams() const { return prefers_streaming_ != (laps_left_ < 0); }
  void on_lap(Time now);

 private:
  // Only the second lap is timed. The first replaces the cache lines that the other kind of store
  // left.
  static constexpr int trial_laps = 2;
  static constexpr int least_interval = trial_laps + 1;

  void end_trial(Duration lap);

  bool prefers_streaming_ = false;
  // Laps between trials. It doubles after each trial that changes nothing.
  int interval_ = least_interval;
  int laps_left_ = least_interval;  // Laps until the next trial. It is negative during a trial.
  Time lap_start_{};
  Duration last_lap_{};
  Duration to_beat_{};
};

}  // namespace verbena::shm
