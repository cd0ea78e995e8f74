#include "os/fd.hpp"

#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <system_error>

#include "base/error.hpp"

namespace verbena::os {

void fail(std::string_view step) {
  const int code = errno;
  throw Error{code, "cannot {}: {}", step, std::generic_category().message(code)};
}

Fd::~Fd() {
  if (fd_ >= 0) close(fd_);
}

EventFd::EventFd() : fd_{eventfd(0, EFD_CLOEXEC), "create an eventfd"} {}

void EventFd::set() const { eventfd_write(fd(), 1); }

void EventFd::clear() const {
  eventfd_t count = 0;
  const iovec buffer{&count, sizeof count};
  preadv2(fd(), &buffer, 1, -1, RWF_NOWAIT);
}

}  // namespace verbena::os
