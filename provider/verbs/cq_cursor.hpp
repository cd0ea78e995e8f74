#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <mutex>
#include <optional>

#include "objects/cq.hpp"

namespace verbena::provider {

// Implements the extended polling API. Between ibv_start_poll and ibv_end_poll it holds one
// completion at a time, whose fields the program reads one by one.
class CqCursor {
 public:
  static constexpr std::uint64_t timestamp_fields =
      IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  static constexpr std::uint64_t supported_fields = IBV_WC_STANDARD_FLAGS | timestamp_fields;

  // Fills in the poll and read_* functions.
  static void install(ibv_cq_ex& cq);

 private:
  static CqCursor& of(ibv_cq_ex* cq);
  static int start(ibv_cq_ex* cq, ibv_poll_cq_attr* attr);
  static int next(ibv_cq_ex* cq);

  std::mutex mutex_;  // Held from a successful ibv_start_poll until ibv_end_poll.
  Completion current_;
  std::optional<Duration> wall_clock_time_;  // That of `current_`, once it has been read.
};

// The device's clock counts nanoseconds.
inline constexpr std::uint64_t core_clock_khz = 1'000'000;
inline std::uint64_t device_ticks(Time time) { return Duration{time.time_since_epoch()}.count(); }

}  // namespace verbena::provider
