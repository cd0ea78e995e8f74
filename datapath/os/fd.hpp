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

// Owns a descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_{fd} {}
  // Owns the result of the system call that does `step`, or throws.
  Fd(int fd, std::string_view step) : fd_{check(fd, step)} {}
  Fd(Fd&& other) noexcept : fd_{other.release()} {}
  Fd& operator=(Fd&& other) noexcept {
    Fd taken{std::move(other)};
    std::swap(fd_, taken.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }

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
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace verbena::os
