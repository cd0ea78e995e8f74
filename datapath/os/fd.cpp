#include "os/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <system_error>

#include "base/error.hpp"
#include "os/uncancellable.hpp"

namespace verbena::os {
namespace {

// A bitmap of the file descriptors that Fd objects own, up to Linux's default limit. It has no
// lock, because the program may fork at any moment, and the child could inherit a lock that is
// held.
constexpr unsigned bits_per_word = 64;
constinit std::array<std::atomic<std::uint64_t>, (1 << 20) / bits_per_word> owned{};

void set_owned(int fd, bool is_owned) {
  const auto number = static_cast<unsigned>(fd);
  if (number / bits_per_word >= owned.size()) return;
  const std::uint64_t bit = std::uint64_t{1} << number % bits_per_word;
  if (is_owned)
    owned[number / bits_per_word] |= bit;
  else
    owned[number / bits_per_word] &= ~bit;
}

// Our file descriptors start here, because shells use numbers up to 255. Much higher numbers would
// make the kernel's descriptor table large.
constexpr int first_private = 256;

void close_uncancellably(int fd) {
  const Uncancellable uncancellable;
  close(fd);
}

// Renumbers `fd` to `least` or higher. Returns `fd` unchanged if no such number is available.
int moved_up(int fd, int least) {
  if (fd < 0 || fd >= least) return fd;
  const int moved = fcntl(fd, F_DUPFD_CLOEXEC, least);
  if (moved < 0) return fd;
  close_uncancellably(fd);
  return moved;
}

// Renumbers `fd` if it is 0, 1 or 2. If no higher number is available, closes it and returns -1
// with errno set to EMFILE.
int off_stdio(int fd) {
  fd = moved_up(fd, STDERR_FILENO + 1);
  if (fd < 0 || fd > STDERR_FILENO) return fd;
  close_uncancellably(fd);
  errno = EMFILE;
  return -1;
}

}  // namespace

void fail(std::string_view step) {
  const int code = errno;
  throw Error{code, "cannot {}: {}{}", step, std::generic_category().message(code),
              code == EMFILE  ? "; raise the limit with `ulimit -n`"
              : code == EFBIG ? "; raise the limit with `ulimit -f`"
                              : ""};
}

Fd::Fd(int fd) : fd_{off_stdio(moved_up(fd, first_private))} { set_owned(fd_, true); }

Fd Fd::low(int fd) {
  Fd made;
  made.fd_ = off_stdio(fd);
  set_owned(made.fd_, true);
  return made;
}

Fd::~Fd() {
  if (fd_ >= 0) close_uncancellably(release());
}

int Fd::release() {
  set_owned(fd_, false);
  return std::exchange(fd_, -1);
}

int Fd::first_owned(unsigned first, unsigned last) {
  last = std::min<unsigned>(last, owned.size() * bits_per_word - 1);
  for (unsigned fd = first; fd <= last; fd += bits_per_word - fd % bits_per_word) {
    const std::uint64_t bits = owned[fd / bits_per_word] >> fd % bits_per_word;
    const unsigned found = fd + std::countr_zero(bits);
    if (bits != 0) return found <= last ? static_cast<int>(found) : -1;
  }
  return -1;
}

void Fd::adopt(int fd) {
  set_owned(fd, true);
  if (fcntl(fd, F_GETFD) < 0) set_owned(fd, false);
}

void Fd::close_all() {
  for (std::size_t word = 0; word < owned.size(); ++word) {
    if (owned[word] == 0) continue;
    for (std::uint64_t bits = owned[word].exchange(0); bits != 0; bits &= bits - 1)
      close(static_cast<int>(word * bits_per_word) + std::countr_zero(bits));
  }
}

EventFd::EventFd(Mode mode)
    : fd_{eventfd(0, EFD_CLOEXEC | (mode == Mode::blocking ? 0 : EFD_NONBLOCK)),
          "create an eventfd"} {}

Fd EventFd::duplicate() const {
  return Fd::low(
      check(fcntl(fd(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "create an event descriptor"));
}

void EventFd::set() const {
  const Uncancellable uncancellable;
  eventfd_write(fd(), 1);
}

void EventFd::clear() const {
  const Uncancellable uncancellable;
  eventfd_t count = 0;
  const iovec buffer{&count, sizeof count};
  if (preadv2(fd(), &buffer, 1, -1, RWF_NOWAIT) >= 0 || errno == EAGAIN) return;
  // Before Linux 5.8 an eventfd refuses RWF_NOWAIT. Asking first costs one more call for each
  // event, and a thread that sleeps in a read can take the count in between.
  ++blocking_clears;
  pollfd one{fd(), POLLIN};
  while (poll(&one, 1, 0) < 0 && errno == EINTR) continue;
  while (one.revents != 0 && eventfd_read(fd(), &count) != 0 && errno == EINTR) continue;
  --blocking_clears;
}

}  // namespace verbena::os
