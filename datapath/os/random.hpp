#pragma once

#include <sys/random.h>

#include "os/fd.hpp"

namespace verbena::os {

// Returns a random value. This avoids std::random_device, which needs 5 KiB of the caller's stack.
template <class T>
T random() {
  T value{};
  check(getentropy(&value, sizeof value), "get random numbers");
  return value;
}

}  // namespace verbena::os
