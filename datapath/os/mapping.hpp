#pragma once

#include <cstddef>
#include <utility>

#include "base/bytes.hpp"
#include "os/fd.hpp"

namespace verbena::os {

// Memory that can be passed to another process. Its size is sealed, so a peer cannot shrink it and
// make our next access fault. It is smaller than `size` if `ulimit -f` requires that.
Fd create_sealed_memory(const char* name, std::size_t least, std::size_t size);

// Owns a shared mapping of sealed memory. A forked child does not inherit it.
class Mapping {
 public:
  // Throws unless `memory` is sealed, and has from `least` to `size` bytes. What it lacks of `size`
  // reads as zeros, and cannot be written or populated for writing.
  Mapping(const Fd& memory, std::size_t least, std::size_t size);
  Mapping(Mapping&& other) noexcept : bytes_{std::exchange(other.bytes_, {})} {}
  ~Mapping();

  MutableBytes bytes() const { return bytes_; }

 private:
  MutableBytes bytes_;
};

// Faults in the pages under `range`. False if it has a hole, or lacks the right asked for.
bool populate(Bytes range, bool writable);

// As memcpy, but the kernel copies, so a hole on either side gives false and not a signal.
bool guarded_copy(std::byte* to, Bytes from);

}  // namespace verbena::os
