#include "os/wait_set.hpp"

namespace verbena::os {

void WaitSet::clear() {
  fds_.clear();
  deadline_ = never;
}

void WaitSet::wait() {
  const Duration left = std::max(deadline_ - now(), 0ns);
  const timespec timeout{.tv_sec = left / 1s, .tv_nsec = (left % 1s).count()};
  ppoll(fds_.data(), fds_.size(), deadline_ == never ? nullptr : &timeout, nullptr);
}

bool WaitSet::is_readable(int fd) const {
  return std::ranges::any_of(fds_, [&](const pollfd& one) { return one.fd == fd && one.revents; });
}

}  // namespace verbena::os
