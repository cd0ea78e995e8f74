#pragma once

#include <cstdint>

namespace verbena {

// An address range, as a work request or a packet gives it. All bounds checks on such ranges use
// `contains`, which never adds a length to an address, and so cannot overflow.
struct Range {
  bool contains(const Range& inner) const {
    return inner.start >= start && inner.length <= length &&
           inner.start - start <= length - inner.length;
  }

  std::uint64_t start = 0;
  std::uint64_t length = 0;
};

}  // namespace verbena
