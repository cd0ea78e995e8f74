#pragma once

#include <array>

#include "base/sanitizer.hpp"
#include "fabric/version.hpp"

// A ring between two lanes of one process is mapped at two addresses, so ThreadSanitizer cannot see
// that it synchronises the lanes. These annotations tell it so.

namespace verbena::shm {

// ThreadSanitizer identifies a synchronisation object by its address, so this supplies one for the
// endpoint. Nothing is ever stored there.
inline void* token_of(fabric::Endpoint endpoint) {
  static std::array<std::uint64_t, 512> tokens;
  return &tokens[static_cast<std::uint64_t>(endpoint) % tokens.size()];
}

inline void before_publishing_to(fabric::Endpoint reader) {
  sanitizer::before_release(token_of(reader));
}

inline void after_reading_at(fabric::Endpoint reader) {
  sanitizer::after_acquire(token_of(reader));
}

}  // namespace verbena::shm
