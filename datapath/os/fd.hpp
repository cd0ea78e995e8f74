#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>
#include <utility>

namespace verbena::os {

// Throws an Error that says "cannot `step`" and gives errno's reason.
[[noreturn]] void fail(std::string_view step);

// Returns the result of a system call, or calls `fail(step)` if the result is negative.
template <class T>
T check(T result, std::string_view step) {
  if (result < 0) fail(step);
  return result;
}

// Owns a file descriptor. The program does not know about our descriptors, so each is renumbered
// above the low numbers that programs rely on, and the shim keeps the program from closing it.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd);
  // Takes ownership of a system call's result. If the call failed, throws "cannot `step`".
  Fd(int fd, std::string_view step) : Fd{fd} { check(fd_, step); }
  // Takes ownership of a descriptor that will soon be closed, or released to the program. Such a
  // descriptor is renumbered only if it is 0, 1 or 2.
  static Fd low(int fd);
  Fd(Fd&& other) noexcept : fd_{std::exchange(other.fd_, -1)} {}
  Fd& operator=(Fd&& other) noexcept {
    Fd taken{std::move(other)};
    std::swap(fd_, taken.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int release();

  // Returns the lowest descriptor in this range that we own, or -1. It is safe in a signal handler.
  static int first_owned(unsigned first, unsigned last);
  // Marks as ours a descriptor that a library has opened on our behalf and will never close.
  static void adopt(int fd);

  // Closes all our descriptors in a forked child, which would otherwise keep its parent's ports,
  // locks and sockets alive. No inherited Fd may be used or destroyed afterwards.
  static void close_all();

 private:
  int fd_ = -1;
};

// An eventfd that is used as a flag, so that `poll` can wait for the flag to be set.
class EventFd {
 public:
  // A descriptor for the program must block, until the program sets O_NONBLOCK.
  enum class Mode : std::uint8_t { non_blocking, blocking };

  // The number of calls of `clear` that may block. While there is one, a thread that has read an
  // eventfd of ours directly must set it again.
  static inline constinit std::atomic<unsigned> blocking_clears{0};

  explicit EventFd(Mode mode);
  EventFd() : EventFd{Mode::non_blocking} {}

  void set() const;
  // Does not wait for the flag to be set, in either mode.
  void clear() const;
  void set_readable(bool is_set) const { is_set ? set() : clear(); }
  int fd() const { return fd_.get(); }
  // Returns a duplicate that the program can poll, and can close at any time.
  Fd duplicate() const;

 private:
  Fd fd_;
};

}  // namespace verbena::os
