#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <utility>

namespace verbena {

// A failure on the control path. An errno alone would not explain it, so the user is shown the
// message: what failed, why, and what to do. The data path does not throw.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  Error(int code, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error{fmt::format(format, std::forward<Args>(args)...)}, code_{code} {}

  int code() const { return code_; }

 private:
  int code_;
};

// A failure that the verb's man page documents. Programs cause these on purpose, to probe limits,
// so the program just gets the errno, and the message is printed only with --log.
class Refusal : public Error {
 public:
  using Error::Error;
};

inline void require(bool condition, const char* rule, int code = EINVAL) {
  if (!condition) throw Refusal{code, "{}", rule};
}

}  // namespace verbena
