// line_trip CORE CORE
//
// Prints how many nanoseconds a cache line takes from one core to the other and back. That shows
// whether a hypervisor has placed the two so that they share a cache.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <thread>

#include "os/clock.hpp"
#include "os/thread.hpp"

int main(int argc, char** argv) try {
  using namespace verbena;
  const std::vector<std::string> cores{argv + 1, argv + argc};
  constexpr unsigned trips_in_a_batch = 1000;
  std::array<Duration, 21> batches{};
  alignas(128) static std::atomic<unsigned> turn{0};

  os::move_this_thread_to(std::stoi(cores.at(1)));
  const std::jthread echo{[&] {
    for (unsigned ours = 1; ours < 2 * trips_in_a_batch * batches.size(); ours += 2) {
      while (turn.load(std::memory_order_acquire) != ours) continue;
      turn.store(ours + 1, std::memory_order_release);
    }
  }};
  os::move_this_thread_to(std::stoi(cores.at(0)));
  unsigned ours = 0;
  for (Duration& batch : batches) {
    const Time start = os::now();
    for (unsigned trip = 0; trip < trips_in_a_batch; ++trip, ours += 2) {
      turn.store(ours + 1, std::memory_order_release);
      while (turn.load(std::memory_order_acquire) != ours + 2) continue;
    }
    batch = os::now() - start;
  }
  std::ranges::sort(batches);
  fmt::print("{}\n", batches[batches.size() / 2].count() / trips_in_a_batch);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "line_trip: %s\n", error.what());
  return 1;
}
