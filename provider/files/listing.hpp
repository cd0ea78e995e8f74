#pragma once

#include <dirent.h>

#include <memory>
#include <vector>

#include "process/descriptor.hpp"

namespace verbena::provider::files {

// The entries of an open folder, ours and the kernel's together, and how far they have been read.
class Listing final : public Descriptor {
 public:
  // Reads the folder if this is the first call for `fd`, or the first since a rewind.
  static std::shared_ptr<Listing> of(int fd);
  static void rewind(int fd);

  explicit Listing(int fd);

  // Returns null after the last entry.
  dirent* next() { return position_ < entries_.size() ? &entries_[position_++] : nullptr; }
  std::size_t position() const { return position_; }
  void seek(std::size_t position) { position_ = position; }

 private:
  std::vector<dirent> entries_;
  std::size_t position_ = 0;
};

}  // namespace verbena::provider::files
