#pragma once

#include <cstdint>

namespace verbena {

// The ways in which a sleeping thread can ask its peers on this host to wake it. It may ask for
// both.
enum class Doorbell : std::uint8_t { socket = 1, futex = 2 };

}  // namespace verbena
