#pragma once

#include <string_view>
#include <utility>

namespace verbena::os {

// Throws an Error that says "cannot `step`" and gives errno's reason.
[[noreturn]] void fail(std::string_view step);

// Passes on the result of a system call, unless it is negative.
template <class T>
T check(T result, std::string_view step) {
  if (result < 0) fail(step);
  return result;
}

// Owns a descriptor. The program does not know of ours, so each is moved out of the way of the
// numbers that programs count on, and the shim keeps the program from closing it.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd);
  // Owns the result of the system call that does `step`, or throws.
  Fd(int fd, std::string_view step) : Fd{fd} { check(fd_, step); }
  // For one that is soon closed, or released to the program. It is only kept off 0, 1 and 2.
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

  // The lowest descriptor in this range that is ours, or -1. It is safe in a signal handler.
  static int first_owned(unsigned first, unsigned last);
  // For a descriptor that a library has opened for us, and keeps open for good.
  static void adopt(int fd);

  // For a forked child, which would otherwise keep its parent's ports, locks and sockets alive. No
  // Fd that it has inherited may be used or destroyed afterwards.
  static void close_all();

 private:
  int fd_ = -1;
};

// A flag that `poll` can wait for.
class EventFd {
 public:
  EventFd();

  void set() const;
  // Never blocks, whatever mode a holder of a duplicate has chosen.
  void clear() const;
  void show(bool is_set) const { is_set ? set() : clear(); }
  int fd() const { return fd_.get(); }
  // For the program to poll, and to close when it likes.
  Fd duplicate() const;

 private:
  Fd fd_;
};

}  // namespace verbena::os
