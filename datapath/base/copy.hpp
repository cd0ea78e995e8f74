#pragma once

#include <cstring>

#include "base/bytes.hpp"

namespace verbena {

// Copies a packet's payload. From just over 2 KiB on, glibc's memcpy uses `rep movsb`. On AMD
// processors that is ten times slower if the target starts a few bytes further into its page than
// the source, as it does for some packet buffers. So a long payload is copied in two halves.
inline void copy_in_halves(std::byte* to, Bytes from) {
  constexpr std::size_t half = 2048;
  if (from.size() > half) [[unlikely]] {
    const std::size_t rest = from.size() - half;
    std::memcpy(to, from.data(), rest);
    to += rest;
    from = from.subspan(rest);
  }
  std::memcpy(to, from.data(), from.size());
}

}  // namespace verbena
