#pragma once

#include <array>
#include <cstdint>

#include "os/random.hpp"

namespace verbena::fabric {

// Raise this with any change to the registry, the greeting or the ring. Processes whose versions
// differ refuse each other.
inline constexpr std::uint32_t version = 7;

// A random number in the registry, which only its members can read.
using FabricKey = std::array<std::uint64_t, 2>;

// Names a process's engine. It is random, so it cannot be taken first. Its lowest byte is 0.
enum class ProcessId : std::uint64_t {};

// Names the receiving end of one lane: a ProcessId, with the lane's number in its lowest byte.
enum class Endpoint : std::uint64_t { none = 0 };

constexpr Endpoint endpoint_of(ProcessId process, unsigned lane) {
  return Endpoint{static_cast<std::uint64_t>(process) | lane};
}
constexpr unsigned lane_of(Endpoint endpoint) { return static_cast<std::uint8_t>(endpoint); }
constexpr ProcessId process_of(Endpoint endpoint) {
  return ProcessId{static_cast<std::uint64_t>(endpoint) - lane_of(endpoint)};
}

inline ProcessId random_process_id() {
  return process_of(Endpoint{os::random<std::uint64_t>() | 0x100});  // Never that of `none`.
}

}  // namespace verbena::fabric
