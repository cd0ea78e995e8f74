#pragma once

#include <cstdint>
#include <string_view>

#include "simulation/tally.hpp"

namespace verbena::simulation {

// Each simulator defines this for main.cpp. It runs one seed, and returns a digest of the run.
std::uint64_t play(std::uint64_t seed, Tally& tally, bool is_traced);

// Reports the failure and exits. A failed run is not torn down, as its objects are still in use.
[[noreturn]] void fail(std::uint64_t seed, std::string_view reason);

}  // namespace verbena::simulation
