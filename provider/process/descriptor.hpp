#pragma once

#include <dirent.h>

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace verbena::provider {

// What stands behind one of the program's descriptors, where the kernel would have a file.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  virtual ~Descriptor() = default;

  // As shim::Hooks has them. The descriptor's role says which are called.
  virtual std::size_t read(MutableBytes /*event*/) { throw Refusal{EINVAL, "it has no events"}; }
  virtual std::size_t write(Bytes /*command*/) { throw Refusal{EINVAL, "it takes no commands"}; }
  virtual dirent* next_entry() { throw Refusal{ENOTDIR, "it is no folder"}; }
};

}  // namespace verbena::provider
