#pragma once

#include <fcntl.h>
#include <poll.h>

#include "support/loopback.hpp"
#include "support/matchers.hpp"

// These tests know the stock libibverbs and nothing else. They run under `verbena run`.

namespace verbena::test {

struct DeviceTest : testing::Test, OpenDevice {};
struct LoopbackTest : testing::Test, Loopback {};

// The errno of a create, or 0 if it succeeded.
template <class T>
int errno_of(T* object) {
  const int error = errno;
  return Owned<T>{object} ? 0 : error;
}

inline bool is_readable(int fd, int milliseconds = 0) {
  pollfd one{fd, POLLIN};
  return poll(&one, 1, milliseconds) == 1;
}

inline bool becomes_readable(int fd) { return is_readable(fd, 60'000); }

inline void set_nonblocking(int fd) { fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK); }

// Waits for one, and acknowledges it.
inline ibv_async_event next_async_event(ibv_context* context) {
  ibv_async_event event{};
  if (!becomes_readable(context->async_fd) || ibv_get_async_event(context, &event) != 0)
    fail(ETIMEDOUT, "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return event;
}

}  // namespace verbena::test
