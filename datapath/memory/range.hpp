#pragma once

#include <cstdint>

namespace verbena {

// Addresses as requests give them. This is the only place that compares them, and it never adds a
// length to an address, so nothing can wrap.
struct Range {
  bool contains(const Range& inner) const {
    return inner.start >= start && inner.length <= length &&
           inner.start - start <= length - inner.length;
  }

  std::uint64_t start = 0;
  std::uint64_t length = 0;
};

}  // namespace verbena
