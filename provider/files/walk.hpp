#pragma once

#include <fts.h>

#include <memory>
#include <set>

#include "shim/hooks.hpp"

namespace verbena::provider::files {

// Implements fts for a walk that may meet our folders. glibc's own calls the kernel directly, and
// so would miss them. This one calls the functions that the shim interposes, and never changes the
// working directory.
class Walk : public FTS {
 public:
  Walk(char* const* paths, int options, shim::WalkOrder order);
  Walk(const Walk&) = delete;
  ~Walk();

  FTSENT* read();
  FTSENT* children();

 private:
  class Entry;

  void examine(Entry& entry, bool follows);
  bool list(Entry& folder);
  void put_in_order(Entry& folder) const;
  FTSENT* next_in(Entry& folder);
  bool has(int option) const { return (fts_options & option) != 0; }

  const shim::WalkOrder order_;
  const std::unique_ptr<Entry> top_;  // The parent of the roots.
  Entry* current_ = top_.get();       // Null after the last entry.
  std::set<std::pair<dev_t, ino_t>> visited_;
};

}  // namespace verbena::provider::files
