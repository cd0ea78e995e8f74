#pragma once

#include <deque>
#include <map>
#include <string_view>

#include "simulation/end.hpp"
#include "simulation/tally.hpp"

namespace verbena::simulation {

// The simulation of one seed: its hosts and connections, from creation to teardown.
class Run {
 public:
  // With `is_traced`, it prints each packet as it arrives.
  Run(std::uint64_t seed, bool is_traced);

  // Throws if the production code breaks a rule. Otherwise it returns a digest of all traffic.
  std::uint64_t play(Tally& tally);
  Duration elapsed() const { return now_.time_since_epoch(); }

 private:
  Time next_turn();
  void step();
  void flush();
  void run_until_quiet();
  void count(Tally& tally);

  const bool is_traced_;
  Chance chance_;
  Time now_{};
  Network network_{chance_, now_};
  std::deque<Host> hosts_;
  std::deque<End> ends_;
};

}  // namespace verbena::simulation
