#pragma once

#include <array>
#include <cstdint>

#include "os/random.hpp"

namespace verbena::fabric {

// Increase this with any change to the layout of the registry, the shared memory greeting or the
// ring. Processes with different versions refuse to work together.
inline constexpr std::uint32_t version = 8;

// The random number that a message to one of a process's Unix sockets must carry. It is in the
// registry, which only the fabric's processes can read.
using SocketKey = std::array<std::uint64_t, 2>;

// Identifies a process's engine. It is random, so nobody else can predict it and take its socket
// name first. Its lowest byte is 0.
enum class ProcessId : std::uint64_t {};

// Identifies the receiving end of one lane: a ProcessId, with the lane's number in its lowest byte.
enum class Endpoint : std::uint64_t { none = 0 };

constexpr Endpoint endpoint_of(ProcessId process, unsigned lane) {
  return Endpoint{static_cast<std::uint64_t>(process) | lane};
}
constexpr unsigned lane_of(Endpoint endpoint) { return static_cast<std::uint8_t>(endpoint); }
constexpr ProcessId process_of(Endpoint endpoint) {
  return ProcessId{static_cast<std::uint64_t>(endpoint) - lane_of(endpoint)};
}

inline ProcessId random_process_id() {
  // The set bit keeps the ID from being zero, which is `Endpoint::none`.
  return process_of(Endpoint{os::random<std::uint64_t>() | 0x100});
}

}  // namespace verbena::fabric
