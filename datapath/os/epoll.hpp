#pragma once

#include <sys/epoll.h>

#include <span>

#include "os/fd.hpp"

namespace verbena::os {

// A descriptor that is readable while any of some others is. Closing one of those takes it out.
class Epoll {
 public:
  int fd() const { return fd_.get(); }

  void add(int member) const { check(control(EPOLL_CTL_ADD, member, EPOLLIN), "watch a socket"); }
  // For a member that is about to be closed, since a forked child may still have a copy.
  void remove(int member) const { control(EPOLL_CTL_DEL, member, 0); }
  // A member that is muted stays in the set, and does not make it readable.
  void set_muted(int member, bool is_muted) const {
    control(EPOLL_CTL_MOD, member, is_muted ? 0U : unsigned{EPOLLIN});
  }

  // Each has the member in `data.fd`.
  std::span<epoll_event> ready(std::span<epoll_event> room) const {
    const int count = epoll_wait(fd(), room.data(), static_cast<int>(room.size()), 0);
    return room.first(count < 0 ? 0 : count);
  }

 private:
  int control(int operation, int member, unsigned events) const {
    epoll_event event{.events = events, .data = {.fd = member}};
    return epoll_ctl(fd(), operation, member, &event);
  }

  const Fd fd_{epoll_create1(EPOLL_CLOEXEC), "create an epoll set"};
};

}  // namespace verbena::os
