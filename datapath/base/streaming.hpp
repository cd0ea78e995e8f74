#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/bytes.hpp"

// Copies with streaming (non-temporal) stores, which bypass the caches. Such stores are not ordered
// with any others until `finish` issues a store fence.
namespace verbena::streaming {

#ifdef __SSE2__
// NOLINTBEGIN(portability-simd-intrinsics): standard C++ has no streaming stores.
inline void copy(MutableBytes to, const std::byte* from) {
  constexpr std::size_t line = 64;
  const std::size_t head = std::min(-reinterpret_cast<std::uintptr_t>(to.data()) % line, to.size());
  const std::size_t tail = head + (to.size() - head) / line * line;
  std::memcpy(to.data(), from, head);
  for (std::size_t at = head; at < tail; at += sizeof(__m128i))
    _mm_stream_si128(reinterpret_cast<__m128i*>(&to[at]),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  std::memcpy(to.data() + tail, from + tail, to.size() - tail);
}
inline void finish() { _mm_sfence(); }
// NOLINTEND(portability-simd-intrinsics)
#else
inline void copy(MutableBytes to, const std::byte* from) {
  std::memcpy(to.data(), from, to.size());
}
inline void finish() {}
#endif

}  // namespace verbena::streaming
