#pragma once

#include <fcntl.h>

#include "support/events.hpp"
#include "support/loopback.hpp"
#include "support/matchers.hpp"

// These tests use only the stock libibverbs. They run under `verbena run`.

namespace verbena::test {

struct DeviceTest : testing::Test, OpenDevice {};
struct LoopbackTest : testing::Test, Loopback {};

// Returns the errno of a create call, or 0 if it succeeded. Any new object is destroyed.
template <class T>
int errno_of(T* object) {
  const int error = errno;
  return Owned<T>{object} ? 0 : error;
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

}  // namespace verbena::test
