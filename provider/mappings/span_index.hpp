#pragma once

#include <boost/intrusive/set.hpp>

#include <array>
#include <bit>

#include "mappings/span_set.hpp"

namespace verbena::provider {

// Finds the entries that overlap some addresses, and never allocates. Entries of about one length
// share a tree, so a search knows how far before the addresses it has to start.
class SpanIndex {
 public:
  struct Entry : boost::intrusive::set_base_hook<> {
    bool operator<(const Entry& other) const { return span.start < other.span.start; }

    Span span;  // It must not change while the entry is in the index.
  };

  void insert(Entry& entry) { tree_of(entry).insert(entry); }
  void erase(Entry& entry) { tree_of(entry).erase(Tree::s_iterator_to(entry)); }

  // Stops at the first entry for which `visit` is true, and says whether there was one.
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

  std::array<Tree, 60> trees_;  // No address space has more bits.
};

}  // namespace verbena::provider
