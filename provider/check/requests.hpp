#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <optional>
#include <vector>

#include "check/trace.hpp"

namespace verbena::check {

// A request is the device's until the program has polled its completion, or a later one.
struct Request {
  // Of the bytes in its plain buffers. Empty if some cannot be read.
  std::optional<std::uint32_t> checksum_now() const;
  bool is_mapped() const;

  const void* source = nullptr;  // The program's own struct, while it is being posted.
  std::uint64_t wr_id = 0;
  bool is_signaled = true;
  std::vector<std::uint32_t> lkeys;
  std::vector<ibv_sge> plain_buffers;
  std::optional<std::uint32_t> checksum;  // As it was posted, if the device is to read them.
  std::optional<std::uint32_t> rkey;
  Trace posted;
  bool is_reported = false;
};

// The requests that are outstanding on one QP or SRQ.
struct Queues {
  std::deque<Request> sends;
  std::deque<Request> receives;
  std::uint32_t qpn = 0;  // 0 for an SRQ.
  const void* srq = nullptr;
  bool signals_all = false;
  bool has_failed = false;  // In the error state, a QP touches no memory.
};

// Removes the request that a completion is for, and the unsignaled ones before it.
std::optional<Request> retire(std::deque<Request>& queue, const ibv_wc& completion);

}  // namespace verbena::check
