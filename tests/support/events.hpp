#pragma once

#include <poll.h>

#include <optional>

#include "support/verbs.hpp"

namespace verbena::test {

inline bool is_readable(int fd, int milliseconds = 0) {
  pollfd one{fd, POLLIN};
  return poll(&one, 1, milliseconds) == 1;
}

// Takes an async event and acknowledges it. IBV_EVENT_GID_CHANGE is skipped, because the host's
// addresses may change during any test.
inline std::optional<ibv_async_event> take_async_event(ibv_context* context, int milliseconds = 0) {
  for (ibv_async_event event{}; is_readable(context->async_fd, milliseconds);) {
    if (ibv_get_async_event(context, &event) != 0) fail(errno, "ibv_get_async_event");
    ibv_ack_async_event(&event);
    if (event.event_type != IBV_EVENT_GID_CHANGE) return event;
  }
  return std::nullopt;
}

inline ibv_async_event next_async_event(ibv_context* context) {
  if (const auto event = take_async_event(context, 60'000)) return *event;
  fail(ETIMEDOUT, "ibv_get_async_event");
}

}  // namespace verbena::test
