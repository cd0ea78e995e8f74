#pragma once

#include <array>

#include "base/sanitizer.hpp"
#include "fabric/version.hpp"

// A ring between two lanes of one process is mapped twice, so ThreadSanitizer cannot see that it
// orders what they do. These tell it.

namespace verbena::shm {

// It wants an address to stand for the endpoint. Nothing is ever stored there.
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
