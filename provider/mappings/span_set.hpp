#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>

#include "shim/range_filter.hpp"

namespace verbena::provider {

using shim::Span;

// A memory resource that bypasses malloc, for code that may run inside an allocator.
std::pmr::memory_resource* kernel_memory();

// A set of address ranges. Boost's interval sets are not used because they cannot take a memory
// resource.
class SpanSet {
 public:
  explicit SpanSet(std::pmr::memory_resource* memory) : ends_{memory} {}

  bool empty() const { return ends_.empty(); }
  bool overlaps(Span span) const { return first_within(span).overlaps(span); }
  // Returns the lowest range of the set within `span`, or an empty span if there is none.
  Span first_within(Span span) const;

  // Adds `span` to the set if `is_in` is true, and otherwise removes it. If this throws
  // std::bad_alloc, the set may have lost addresses.
  void assign(Span span, bool is_in);
  void clear() { ends_.clear(); }

 private:
  // Maps the start of each range to its end. Ranges never overlap or touch.
  std::pmr::map<std::uintptr_t, std::uintptr_t> ends_;
};

}  // namespace verbena::provider
