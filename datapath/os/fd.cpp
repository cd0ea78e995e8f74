#include "os/fd.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <system_error>

#include "base/error.hpp"

namespace verbena::os {
namespace {

// A bit for each descriptor that an Fd owns, up to Linux's default limit. It has no lock, since a
// child may inherit it at any moment.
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

}  // namespace

void fail(std::string_view step) {
  const int code = errno;
  throw Error{code, "cannot {}: {}{}", step, std::generic_category().message(code),
              code == EMFILE ? "; raise the limit with `ulimit -n`" : ""};
}

Fd::Fd(int fd) : fd_{fd} { set_owned(fd, true); }

Fd::~Fd() {
  if (fd_ >= 0) close(release());
}

int Fd::release() {
  set_owned(fd_, false);
  return std::exchange(fd_, -1);
}

void Fd::close_all() {
  for (std::size_t word = 0; word < owned.size(); ++word) {
    if (owned[word] == 0) continue;
    for (std::uint64_t bits = owned[word].exchange(0); bits != 0; bits &= bits - 1)
      close(static_cast<int>(word * bits_per_word) + std::countr_zero(bits));
  }
}

EventFd::EventFd() : fd_{eventfd(0, EFD_CLOEXEC), "create an eventfd"} {}

Fd EventFd::duplicate() const {
  return {fcntl(fd(), F_DUPFD_CLOEXEC, 0), "create an event descriptor"};
}

void EventFd::set() const { eventfd_write(fd(), 1); }

void EventFd::clear() const {
  eventfd_t count = 0;
  const iovec buffer{&count, sizeof count};
  preadv2(fd(), &buffer, 1, -1, RWF_NOWAIT);
}

}  // namespace verbena::os
