#pragma once

// A program that is built with ThreadSanitizer sees what we copy into its buffers, but not the
// atomics that order those copies. Unless we tell it, it reports races.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): its names.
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
