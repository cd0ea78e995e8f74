// Runs the production transport and CM on a simulated clock and network.

#include "simulation/bulk.hpp"
#include "simulation/play.hpp"
#include "simulation/run.hpp"

namespace verbena::simulation {

std::uint64_t play(std::uint64_t seed, Tally& tally, bool is_traced) {
  Run run{seed, is_traced};
  try {
    if (seed % 8 == 0) play_bulk_transfer(seed, tally);
    return run.play(tally);
  } catch (const std::exception& error) {
    fail(seed, fmt::format("at {} us, {}", run.elapsed() / 1us, error.what()));
  }
}

}  // namespace verbena::simulation
