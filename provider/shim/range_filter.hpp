#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

namespace verbena::shim {

// The address range from `start` up to, but not including, `end`.
struct Span {
  bool overlaps(const Span& other) const { return start < other.end && other.start < end; }
  Span within(const Span& other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }

  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

// A set of address ranges that can be read without a lock. Only one thread at a time may change it.
// When it runs out of room it merges ranges, so it may contain extra addresses but never lacks one.
class RangeFilter {
 public:
  // A sequence counter, as in a seqlock. It is odd while a change is in progress.
  std::uint64_t version() const { return version_.load(std::memory_order_acquire); }

  // Returns the largest range around `address` that contains no address of the set. The result is
  // empty if `address` is in the set, or if the set is no longer at `at_version`.
  Span gap_at(std::uintptr_t address, std::uint64_t at_version) const {
    const auto* const end = &bounds_[size_];
    const auto* const next = std::upper_bound(bounds_.data(), end, address);
    const Span gap{next == bounds_.data() ? 0 : next[-1].load(), next == end ? ~0UL : next->load()};
    const bool is_outside = (next - bounds_.data()) % 2 == 0;
    return is_outside && at_version % 2 == 0 && version() == at_version ? gap : Span{};
  }

  void add(Span span) {
    // If there is no room for another range, extend the new one to merge with a neighbour.
    if (const std::size_t next = index_of(span.start); is_full() && next % 2 == 0)
      span = next == 0 ? Span{span.start, std::max(span.end, bounds_[0].load())}
                       : Span{bounds_[next - 1], span.end};
    assign(span, true);
  }

  void remove(Span span) {
    const std::size_t next = index_of(span.start);
    const bool splits = next % 2 == 1 && bounds_[next] > span.end;
    if (!splits || !is_full()) assign(span, false);
  }

  // Advances the version, which invalidates the gaps that readers have cached.
  void renew() { version_ = (version_ | 1) + 1; }
  void clear() {
    size_ = 0;
    renew();
  }

 private:
  static constexpr std::size_t capacity = 2048;

  bool is_full() const { return size_ == capacity; }
  std::size_t index_of(std::uintptr_t address) const {
    return std::lower_bound(bounds_.data(), &bounds_[size_], address) - bounds_.data();
  }

  // Adds or removes `span`: deletes the bounds inside it, and inserts a bound at either end if one
  // is needed there.
  void assign(Span span, bool is_in) {
    const std::size_t size = size_;
    const std::size_t first = index_of(span.start);
    const std::size_t last = index_of(span.end + 1);
    const bool needs_start = (first % 2 == 0) == is_in;
    const bool needs_end = (last % 2 == 0) == is_in;
    const std::size_t rest = first + (needs_start ? 1 : 0) + (needs_end ? 1 : 0);
    const auto set = [&](std::size_t index, std::uintptr_t bound) {
      bounds_[index].store(bound, std::memory_order_release);
    };

    ++version_;
    for (std::size_t moved = 0; rest != last && moved < size - last; ++moved) {
      const std::size_t offset = rest < last ? moved : size - last - 1 - moved;
      set(rest + offset, bounds_[last + offset]);
    }
    if (needs_start) set(first, span.start);
    if (needs_end) set(rest - 1, span.end);
    size_ = rest + size - last;
    ++version_;
  }

  std::atomic<std::uint64_t> version_{0};
  std::atomic<std::size_t> size_{0};
  // The bounds in ascending order. Ranges start at even indexes and end at odd ones.
  std::array<std::atomic<std::uintptr_t>, capacity + 1> bounds_{};
};

}  // namespace verbena::shim
