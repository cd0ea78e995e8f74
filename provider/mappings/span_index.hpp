#pragma once

#include <boost/intrusive/set.hpp>

#include <array>
#include <bit>

#include "mappings/span_set.hpp"

namespace verbena::provider {

// Finds the entries that overlap an address range, without ever allocating memory. Entries are
// grouped into trees by the bit width of their length. That bounds the length within each tree, and
// so tells a search how far before the range it has to start.
class SpanIndex {
 public:
  struct Entry : boost::intrusive::set_base_hook<> {
    bool operator<(const Entry& other) const { return span.start < other.span.start; }

    Span span;  // It must not change while the entry is in the index.
  };

  void insert(Entry& entry) { tree_of(entry).insert(entry); }
  void erase(Entry& entry) { tree_of(entry).erase(Tree::s_iterator_to(entry)); }

  // Calls `visit` for the entries that overlap `span`, until it returns true. Returns whether it
  // did.
  template <class Visit>
  bool find_overlapping(Span span, Visit visit) {
    for (std::size_t bits = 0; bits < trees_.size(); ++bits) {
      if (trees_[bits].empty()) continue;
      Entry earliest;
      earliest.span.start = span.start - std::min(span.start, std::uintptr_t{1} << bits);
      for (auto entry = trees_[bits].lower_bound(earliest);
           entry != trees_[bits].end() && entry->span.start < span.end; ++entry)
        if (entry->span.overlaps(span) && visit(*entry)) return true;
    }
    return false;
  }

 private:
  using Tree = boost::intrusive::multiset<Entry>;

  Tree& tree_of(const Entry& entry) {
    return trees_[std::bit_width(entry.span.end - entry.span.start)];
  }

  std::array<Tree, 60> trees_;  // One tree for each bit width. No address space needs more.
};

}  // namespace verbena::provider
