#pragma once

#include <array>

#include "link/shm/version.hpp"

// A ring between two lanes of one process is mapped twice, so ThreadSanitizer cannot see that it
// orders what they do, and would report races on the program's own buffers. These tell it.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): its names.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace verbena::shm {

// It wants an address to stand for the endpoint. Nothing is ever stored there.
inline void* token_of(Endpoint endpoint) {
  static std::array<std::uint64_t, 512> tokens;
  return &tokens[static_cast<std::uint64_t>(endpoint) % tokens.size()];
}

inline void before_publishing_to(Endpoint reader) {
  if (__tsan_release) __tsan_release(token_of(reader));
}

inline void after_reading_at(Endpoint reader) {
  if (__tsan_acquire) __tsan_acquire(token_of(reader));
}

}  // namespace verbena::shm
