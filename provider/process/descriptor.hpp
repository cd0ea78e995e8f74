#pragma once

#include "base/bytes.hpp"
#include "base/error.hpp"

namespace verbena::provider {

// Implements one of the program's file descriptors, in place of the kernel's open file.
class Descriptor {
 public:
  Descriptor() = default;
  Descriptor(const Descriptor&) = delete;
  virtual ~Descriptor() = default;

  // These implement the shim::Hooks of the same names. The shim::Role of the file descriptor
  // decides which of them are called.
  virtual std::size_t read(MutableBytes /*event*/) { throw Refusal{EINVAL, "it has no events"}; }
  virtual std::size_t write(Bytes /*command*/) { throw Refusal{EINVAL, "it takes no commands"}; }
};

}  // namespace verbena::provider
