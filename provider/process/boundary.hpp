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

// Logs an exception and returns the errno for it. A Refusal is logged only at the `warn` level or
// above; any other exception is always logged.
[[gnu::cold, gnu::noinline]] inline int report(const std::exception& failure, const char* verb) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&failure)) {
    // ENOSYS is not logged, because librdmacm tries commands to learn what the kernel supports.
    if (refusal->code() != ENOSYS) os::log(os::LogLevel::warn, "{}: {}", verb, refusal->what());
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

// Exceptions must not propagate into C callers such as libibverbs. Every entry point that can throw
// runs inside one of the wrappers below, each named for the way in which it reports a failure.

// Returns 0, or an error number that is also stored in errno. On success errno is preserved: after
// a failure librdmacm calls verbs to clean up, and then reports the errno of that failure.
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

// Like `or_errno`, for a body that itself returns 0 or an error number.
template <class Body>
int errno_of(Body body, const char* verb = __builtin_FUNCTION()) {
  int error = 0;
  if (const int thrown = or_errno([&] { error = body(); }, verb)) return thrown;
  return error == 0 ? 0 : errno = error;
}

// Like `errno_of`, for a body that posts a list of work requests. The body stores the request that
// it rejects in its argument, and on failure that request is returned in `*bad_wr`.
template <class Request, class Body>
int or_bad_wr(Request* list, Request** bad_wr, Body body, const char* verb = __builtin_FUNCTION()) {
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
