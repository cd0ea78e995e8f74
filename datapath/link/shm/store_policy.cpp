#include "link/shm/store_policy.hpp"

#include <algorithm>
#include <utility>

namespace verbena::shm {

void StorePolicy::on_lap(Time now) {
  const Duration lap = now - std::exchange(lap_start_, now);
  if (laps_left_ == -trial_laps) return end_trial(lap);
  if (laps_left_ < 0) {
    --laps_left_;
    return;
  }
  // Use the faster of the last two laps, since the thread may have been delayed during one of them.
  to_beat_ = std::min(lap, std::exchange(last_lap_, lap));
  if (laps_left_ > 0) --laps_left_;
  if (laps_left_ == 0 && (prefers_streaming_ || to_beat_ > tuning::fast_lap)) laps_left_ = -1;
}

// Streaming stores are chosen only if they are clearly faster. When the program and not the copy
// limits the rate, they would only add latency.
void StorePolicy::end_trial(Duration lap) {
  const auto [cached, streamed] =
      prefers_streaming_ ? std::pair{lap, to_beat_} : std::pair{to_beat_, lap};
  const bool is_better = streamed < cached * 3 / 4;
  const bool has_changed = std::exchange(prefers_streaming_, is_better) != is_better;
  laps_left_ = interval_ =
      has_changed ? least_interval : std::min(2 * interval_, tuning::most_laps_between_trials);
}

}  // namespace verbena::shm
