#pragma once

#include <cstdint>

#include "base/tuning.hpp"
#include "link/shm/ring.hpp"

namespace verbena::shm {

// Decides how long payloads are stored into a ring. Between cores that share a cache, ordinary
// stores are the fastest. Between others, streaming them through memory can be three times as fast.
//
// A hypervisor may move cores at any time, and does not say where to. So the writer times each lap,
// now and then tries the other way for two, and keeps the faster.
class StorePolicy {
 public:
  static constexpr std::uint64_t lap_length = ring_length;  // In bytes.

  bool streams() const { return prefers_streaming_ != (laps_left_ < 0); }
  void on_lap(Time now);

 private:
  static constexpr int trial_laps = 2;  // The first only clears the ring of the other way's lines.
  static constexpr int least_interval = trial_laps + 1;

  void end_trial(Duration lap);

  bool prefers_streaming_ = false;
  int interval_ = least_interval;   // In laps. It doubles with each trial that changes nothing.
  int laps_left_ = least_interval;  // Until the next trial, and negative during it.
  Time lap_start_{};
  Duration last_lap_{};
  Duration to_beat_{};
};

}  // namespace verbena::shm
