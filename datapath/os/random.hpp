#pragma once

#include <sys/random.h>

#include "os/fd.hpp"

namespace verbena::os {

// A std::random_device would take 5 KiB of the caller's stack.
template <class T>
T random() {
  T value{};
  check(getentropy(&value, sizeof value), "get random numbers");
  return value;
}

}  // namespace verbena::os
