#pragma once

#include <chrono>

namespace verbena {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::steady_clock::time_point;

inline constexpr Time never = Time::max();

using namespace std::chrono_literals;

}  // namespace verbena
