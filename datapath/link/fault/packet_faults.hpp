#pragma once

#include "base/time.hpp"

namespace verbena::fault {

// What --fault does to packets. The rates run from 0 to 1.
struct PacketFaults {
  bool any() const { return loss + reorder + dup + corrupt > 0 || delay > 0ns; }

  double loss = 0;
  double reorder = 0;
  double dup = 0;
  double corrupt = 0;
  Duration delay{};
};

}  // namespace verbena::fault
