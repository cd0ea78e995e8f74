#pragma once

#include <poll.h>

#include <algorithm>
#include <span>
#include <vector>

#include "os/clock.hpp"

namespace verbena::os {

void wait_for_any(std::span<pollfd> fds, Time deadline);

// Collects the file descriptors and deadlines that a thread is about to wait for. The wait ends
// when any descriptor is readable, or at the earliest deadline.
class WaitSet {
 public:
  void clear();
  void add(int fd) { fds_.push_back({.fd = fd, .events = POLLIN}); }
  void add(Time deadline) { deadline_ = std::min(deadline_, deadline); }

  Time deadline() const { return deadline_; }

  std::span<pollfd> fds() { return fds_; }
  bool is_readable(int fd) const;

 private:
  std::vector<pollfd> fds_;
  Time deadline_ = never;
};

}  // namespace verbena::os
