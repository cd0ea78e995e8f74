#pragma once

#include <poll.h>

#include <algorithm>
#include <vector>

#include "base/time.hpp"

namespace verbena::os {

inline Time now() { return std::chrono::steady_clock::now(); }

// What a thread is about to sleep on: any of some descriptors, or the earliest of some times.
class WaitSet {
 public:
  void clear();
  void add(int fd) { fds_.push_back({.fd = fd, .events = POLLIN}); }
  void add(Time deadline) { deadline_ = std::min(deadline_, deadline); }

  void wait();
  bool is_readable(int fd) const;

 private:
  std::vector<pollfd> fds_;
  Time deadline_ = never;
};

}  // namespace verbena::os
