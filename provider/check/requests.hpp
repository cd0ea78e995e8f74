#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <optional>
#include <unordered_set>
#include <vector>

#include "check/stack_trace.hpp"

namespace verbena::check {

// The work requests of one post. A program may link them in a circle, to post until the queue is
// full. Each of them is then listed only once.
template <class WorkRequest>
struct List {
  explicit List(const WorkRequest* next) {
    for (std::unordered_set<const WorkRequest*> seen; next && seen.insert(next).second;
         next = next->next)
      requests.push_back(next);
    is_circular = next != nullptr;
  }

  std::vector<const WorkRequest*> requests;
  bool is_circular = false;
};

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
  bool signals(const ibv_send_wr& request) const {
    return signals_all || (request.send_flags & IBV_SEND_SIGNALED) != 0;
  }

  std::deque<Request> sends;
  std::deque<Request> receives;
  std::uint32_t qpn = 0;  // 0 for an SRQ.
  const void* srq = nullptr;
  bool signals_all = false;
  std::uint32_t send_depth = 0;
  std::uint32_t unsignaled_in_a_row = 0;
  bool is_reported_as_stuck = false;
  bool is_reported_as_full = false;
  bool has_failed = false;  // A QP in the error state no longer accesses any buffer.
};

// Removes and returns the request that a completion is for. The unsignaled requests before it have
// finished too, and are removed as well.
std::optional<Request> retire(std::deque<Request>& queue, const ibv_wc& completion);

}  // namespace verbena::check
