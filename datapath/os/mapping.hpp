#pragma once

#include <cstddef>
#include <utility>

#include "base/bytes.hpp"
#include "os/fd.hpp"

namespace verbena::os {

// Creates a memfd that can be passed to another process. Its size is sealed, so a peer cannot
// shrink it and make our next access raise SIGBUS. If `ulimit -f` is below `size`, the memfd is
// made smaller, but never smaller than `least`.
Fd create_sealed_memory(const char* name, std::size_t least, std::size_t size);

// Owns a shared mapping of sealed memory. A forked child does not inherit it.
class Mapping {
 public:
  // Throws unless `memory` is sealed and has between `least` and `size` bytes. The mapping always
  // spans `size` bytes. Any part past the end of `memory` reads as zeros, and cannot be written or
  // populated for writing.
  Mapping(const Fd& memory, std::size_t least, std::size_t size);
  Mapping(Mapping&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}
  ~Mapping();

  MutableBytes bytes() const { return bytes_; }

 private:
  MutableBytes bytes_;
};

// Faults in the pages of `range`. Returns false if any is unmapped, or does not allow the requested
// access.
bool populate(Bytes range, bool writable);

// Whether every page of `range` belongs to a shared mapping of a file that has not been deleted.
bool is_backed_by_files(Bytes range);

// Writes the changed pages of `range` to their files, and waits for that. Returns false on failure.
bool write_back(Bytes range);

// Copies like memcpy, but through the kernel. An unmapped page in the source or the destination
// therefore makes it return false instead of raising a signal.
bool guarded_copy(std::byte* to, Bytes from);

}  // namespace verbena::os
