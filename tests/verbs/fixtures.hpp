#pragma once

#include <fcntl.h>
#include <poll.h>

#include <optional>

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

inline int post_receive(ibv_srq* srq, ibv_sge sge, std::uint64_t id = 0) {
  ibv_recv_wr request{id, nullptr, &sge, 1};
  ibv_recv_wr* bad = nullptr;
  return ibv_post_srq_recv(srq, &request, &bad);
}

inline Owned<ibv_srq> create_srq(ibv_pd* pd, std::uint32_t max_wr) {
  ibv_srq_init_attr request{.attr = {max_wr, 1}};
  return own(ibv_create_srq(pd, &request), "ibv_create_srq");
}

// Takes one and acknowledges it. The host's addresses may change under any test, so that is
// skipped.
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
