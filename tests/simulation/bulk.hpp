#pragma once

#include <cstdint>

#include "simulation/run.hpp"

namespace verbena::simulation {

// Moves one long message between two hosts through a steady loss. Throws unless it arrives whole,
// with no retry, and without putting much more than itself on the wire.
void play_bulk_transfer(std::uint64_t seed, Tally& tally);

}  // namespace verbena::simulation
