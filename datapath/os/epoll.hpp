#pragma once

#include <sys/epoll.h>

#include <span>

#include "os/fd.hpp"

namespace verbena::os {

// An epoll set: one file descriptor that is readable while any of its members is. Closing a member
// removes it from the set.
class Epoll {
 public:
  int fd() const { return fd_.get(); }

  void add(int member) const { check(control(EPOLL_CTL_ADD, member, EPOLLIN), "watch a socket"); }
  // Call this before closing a member. If a forked child still has a copy of the file descriptor,
  // closing alone would leave the member in the set.
  void remove(int member) const { control(EPOLL_CTL_DEL, member, 0); }
  // A muted member stays in the set, but does not make the set readable.
  void set_muted(int member, bool is_muted) const {
    control(EPOLL_CTL_MOD, member, is_muted ? 0U : unsigned{EPOLLIN});
  }

  // Returns the events that are ready, without blocking. Each has its member in `data.fd`.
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
