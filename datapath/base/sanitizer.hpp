#pragma once

// When the program is built with ThreadSanitizer, the sanitizer sees our copies into the program's
// buffers, but not the atomics that order those copies. These functions report that ordering to the
// sanitizer, which would otherwise report false data races.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): TSan's own names.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace verbena::sanitizer {

inline bool is_watching() { return __tsan_release != nullptr; }

inline void before_release(void* address) {
  if (is_watching()) [[unlikely]]
    __tsan_release(address);
}

inline void after_acquire(void* address) {
  if (is_watching()) [[unlikely]]
    __tsan_acquire(address);
}

}  // namespace verbena::sanitizer
