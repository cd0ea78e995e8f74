#include "mappings/span_set.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace verbena::provider {
namespace {

// Allocates with raw system calls, because the interposed mmap would re-enter the MappingWatch.
class KernelMemory final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
    const long start = syscall(SYS_mmap, nullptr, size, long{PROT_READ | PROT_WRITE},
                               long{MAP_PRIVATE | MAP_ANONYMOUS}, -1L, 0L);
    if (start == -1) throw std::bad_alloc{};
    return reinterpret_cast<void*>(start);
  }
  void do_deallocate(void* start, std::size_t size, std::size_t /*alignment*/) override {
    syscall(SYS_munmap, start, size);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

std::pmr::memory_resource* kernel_memory() {
  static auto* const never_destroyed = new KernelMemory;
  return never_destroyed;
}

Span SpanSet::first_within(Span span) const {
  auto piece = ends_.upper_bound(span.start);
  if (piece != ends_.begin() && std::prev(piece)->second > span.start) --piece;
  if (piece == ends_.end() || piece->first >= span.end || span.start >= span.end) return {};
  return span.within({piece->first, piece->second});
}

void SpanSet::assign(Span span, bool is_in) {
  auto first = ends_.upper_bound(span.start);
  if (first != ends_.begin() && std::prev(first)->second >= span.start) --first;
  const auto last = ends_.upper_bound(span.end);
  Span hull = span;
  if (first != last)
    hull = {std::min(span.start, first->first), std::max(span.end, std::prev(last)->second)};

  ends_.erase(first, last);
  if (is_in) ends_.emplace(hull.start, hull.end);
  if (!is_in && hull.start < span.start) ends_.emplace(hull.start, span.start);
  if (!is_in && span.end < hull.end) ends_.emplace(span.end, hull.end);
}

}  // namespace verbena::provider
