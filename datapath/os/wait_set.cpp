#include "os/wait_set.hpp"

#include "os/uncancellable.hpp"

namespace verbena::os {

void WaitSet::clear() {
  fds_.clear();
  deadline_ = never;
}

void wait_for_any(std::span<pollfd> fds, Time deadline) {
  const Uncancellable uncancellable;
  const timespec timeout = to_timespec(deadline - std::min(deadline, now()));
  ppoll(fds.data(), fds.size(), deadline == never ? nullptr : &timeout, nullptr);
}

bool WaitSet::is_readable(int fd) const {
  return std::ranges::any_of(fds_, [&](const pollfd& one) { return one.fd == fd && one.revents; });
}

}  // namespace verbena::os
