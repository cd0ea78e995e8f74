#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <optional>
#include <vector>

#include "check/stack_trace.hpp"

namespace verbena::check {

// A posted work request. Its buffers belong to the device until the program has polled its
// completion or that of a later request.
struct Request {
  // Computes a CRC over the contents of `plain_buffers`. Empty if any of them cannot be read.
  std::optional<std::uint32_t> checksum_now() const;
  bool is_mapped() const;

  const void* source = nullptr;  // The program's work request. Valid only during the post.
  std::uint64_t wr_id = 0;
  bool is_signaled = true;
  std::vector<std::uint32_t> lkeys;
  // The buffers whose MR has `Record::has_plain_memory`.
  std::vector<ibv_sge> plain_buffers;
  // The checksum at the time of the post. It is taken only for buffers that the device will read.
  std::optional<std::uint32_t> checksum;
  std::optional<std::uint32_t> rkey;
  StackTrace posted;
  bool is_reported = false;
};

// The requests that are outstanding on one QP or SRQ.
struct Queues {
  std::deque<Request> sends;
  std::deque<Request> receives;
  std::uint32_t qpn = 0;  // 0 for an SRQ.
  const void* srq = nullptr;
  bool signals_all = false;
  bool has_failed = false;  // A QP in the error state no longer accesses any buffer.
};

// Removes and returns the request that a completion is for. The unsignaled requests before it have
// finished too, and are removed as well.
std::optional<Request> retire(std::deque<Request>& queue, const ibv_wc& completion);

}  // namespace verbena::check
