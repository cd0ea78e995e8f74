#pragma once

#include <cstdint>
#include <map>
#include <memory_resource>

#include "shim/range_filter.hpp"

namespace verbena::provider {

using shim::Span;

// Memory straight from the kernel, for code that an allocator may have called.
std::pmr::memory_resource* kernel_memory();

// A set of addresses. Boost's interval sets cannot take a memory resource.
class SpanSet {
 public:
  explicit SpanSet(std::pmr::memory_resource* memory) : ends_{memory} {}

  bool empty() const { return ends_.empty(); }
  bool overlaps(Span span) const { return first_within(span).overlaps(span); }
  // The lowest part of the set that lies within `span`. It is empty if there is none.
  Span first_within(Span span) const;

  // After a std::bad_alloc, the set may have lost addresses.
  void assign(Span span, bool is_in);
  void clear() { ends_.clear(); }

 private:
  std::pmr::map<std::uintptr_t, std::uintptr_t> ends_;  // By start. No two touch.
};

}  // namespace verbena::provider
