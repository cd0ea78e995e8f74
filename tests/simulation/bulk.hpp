#pragma once

#include <cstdint>

#include "simulation/run.hpp"

namespace verbena::simulation {

// Transfers one long message between two hosts at a constant loss rate. Throws unless the message
// arrives intact with a retry count of 0, and the bytes on the wire stay within a limit relative to
// its length.
void play_bulk_transfer(std::uint64_t seed, Tally& tally);

}  // namespace verbena::simulation
