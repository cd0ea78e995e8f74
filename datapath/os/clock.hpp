#pragma once

#include <ctime>

#include "base/time.hpp"

namespace verbena::os {

inline Time now() { return std::chrono::steady_clock::now(); }

inline timespec to_timespec(Duration duration) {
  return {.tv_sec = duration / 1s, .tv_nsec = (duration % 1s).count()};
}

}  // namespace verbena::os
