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

// A refusal that the verb's man page describes. Programs provoke these on purpose, to probe limits,
// so they get the errno, and the message is only for --log.
class Refusal : public Error {
 public:
  using Error::Error;
};

inline void require(bool condition, const char* rule, int code = EINVAL) {
  if (!condition) throw Refusal{code, "{}", rule};
}

}  // namespace verbena
