#pragma once

#include <array>
#include <cstdio>
#include <type_traits>

#include "base/error.hpp"
#include "os/log.hpp"

namespace verbena::provider {

inline void log_lack_of_memory(const char* verb) {
  std::array<char, 128> line{};
  (void)std::snprintf(line.data(), line.size(), "cannot allocate memory in %s", verb);
  os::log(line.data());
}

// Tells the user as much of it as they have asked to hear, and returns its errno.
[[gnu::cold, gnu::noinline]] inline int report(const std::exception& failure, const char* verb) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&failure)) {
    if (refusal->code() != ENOSYS)  // librdmacm tries commands, to learn what its kernel has.
      os::log(os::LogLevel::warn, "{}: {}", verb, refusal->what());
    return refusal->code();
  }
  if (dynamic_cast<const std::bad_alloc*>(&failure)) {
    log_lack_of_memory(verb);
    return ENOMEM;
  }
  os::log(failure.what());
  const auto* error = dynamic_cast<const Error*>(&failure);
  return error ? error->code() : EIO;
}

// No exception crosses into the C library. Each entry point that can throw runs inside one of
// these, named for how its caller expects to hear of a failure.

// Returns 0, or the error, which is in errno too. Success leaves errno alone, since librdmacm
// cleans up with verbs after a failure, and then reports the errno that it had.
template <class Body>
[[gnu::always_inline]] inline int or_errno(Body body, const char* verb = __builtin_FUNCTION()) {
  try {
    const int before = errno;
    body();
    errno = before;
    return 0;
  } catch (const std::exception& failure) {
    return errno = report(failure, verb);
  }
}

// The same, for a body that returns 0 or an error itself.
template <class Body>
int errno_of(Body body, const char* verb = __builtin_FUNCTION()) {
  int error = 0;
  if (const int thrown = or_errno([&] { error = body(); }, verb)) return thrown;
  return error == 0 ? 0 : errno = error;
}

// For a body that posts a list, and leaves the request that it refuses in its argument.
template <class Request, class Body>
int posted(Request* list, Request** bad_wr, Body body, const char* verb = __builtin_FUNCTION()) {
  Request* refused = list;
  const int error = errno_of([&] { return body(refused); }, verb);
  if (error != 0 && bad_wr) *bad_wr = refused;
  return error;
}

template <class Body>
auto or_null(Body body, const char* verb = __builtin_FUNCTION()) {
  std::invoke_result_t<Body> result = nullptr;
  or_errno([&] { result = body(); }, verb);
  return result;
}

template <class Body>
[[gnu::always_inline]] inline auto or_minus_one(Body body,
                                                const char* verb = __builtin_FUNCTION()) {
  std::invoke_result_t<Body> result = -1;
  or_errno([&] { result = body(); }, verb);
  return result;
}

}  // namespace verbena::provider
