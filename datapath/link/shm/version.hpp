#pragma once

#include <array>
#include <cstdint>

namespace verbena::shm {

// Raise this with any change to the registry, the greeting or the ring. Processes whose versions
// differ refuse each other.
inline constexpr std::uint32_t version = 6;

// A random number in the registry, which only its members can read.
using FabricKey = std::array<std::uint64_t, 2>;

// Names the receiving end of one lane of one process. It is random, so it cannot be taken first.
enum class Endpoint : std::uint64_t { none = 0 };
Endpoint random_endpoint();

}  // namespace verbena::shm
