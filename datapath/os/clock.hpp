#pragma once

#include <ctime>

#include "base/time.hpp"

namespace verbena::os {

// Every poll reads the clock, so this calls clock_gettime directly and not through std::chrono.
inline Time now() {
  timespec time;  // NOLINT(*-member-init): the call fills it.
  clock_gettime(CLOCK_MONOTONIC, &time);
  return Time{std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec}};
}

inline timespec to_timespec(Duration duration) {
  return {.tv_sec = duration / 1s, .tv_nsec = (duration % 1s).count()};
}

}  // namespace verbena::os
