#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>

#include "base/error.hpp"
#include "objects/ring.hpp"

namespace verbena {

struct QueueSize {
  std::uint32_t max_wr = 0;
  std::uint32_t max_sge = 0;
  std::uint32_t max_inline = 0;
};

// A ring of work queue elements (WQEs). Each has space in a parallel array for its scatter/gather
// list or its inline data. Posting copies these, so the program may reuse its work request as soon
// as the post returns.
template <class Wqe>
class WorkQueue : public Ring<Wqe> {
 public:
  using typename Ring<Wqe>::Index;

  // Creates a queue that is at least as large as `wanted` and no larger than `limit`. Throws a
  // Refusal if `wanted` exceeds `limit`.
  WorkQueue(const QueueSize& wanted, const QueueSize& limit, std::pmr::memory_resource* memory)
      : Ring<Wqe>{checked(wanted, limit).max_wr, limit.max_wr, memory},
        max_sge_{std::max(wanted.max_sge, 1U)},
        stride_{std::max(max_sge_, (wanted.max_inline + sge_size - 1) / sge_size)},
        max_inline_{std::min(stride_ * sge_size, limit.max_inline)},
        lists_{std::size_t{stride_} * this->slots(), memory} {}

  std::uint32_t max_sge() const { return max_sge_; }
  std::uint32_t max_inline() const { return max_inline_; }

  // Why the most recent refused request was refused. The data path does not throw, so the reason is
  // stored here for the log.
  const char* last_refusal() const { return last_refusal_; }
  int refuse(const char* reason, int error = EINVAL) {
    last_refusal_ = reason;
    return error;
  }

  std::span<const ibv_sge> sges(Index index) { return room(index).first((*this)[index].num_sge); }

 protected:
  int refuse_for_room() {
    return refuse("the queue is full; poll for completions first, or create a longer queue",
                  ENOMEM);
  }
  int refuse_list() { return refuse("num_sge is past the queue's limit, or sg_list is null"); }

  std::span<ibv_sge> room(Index index) {
    return {&lists_[std::size_t{stride_} * this->slot(index)], stride_};
  }

  // Copies field by field, because the program has just stored the fields one by one, and a wider
  // load would stall until those stores complete.
  void set_list(Index index, std::span<const ibv_sge> list) {
    ibv_sge* out = room(index).data();
    for (const ibv_sge& sge : list) *out++ = {sge.addr, sge.length, sge.lkey};
  }

  template <class Request>
  bool has_valid_list(const Request& request) const {
    return static_cast<std::uint32_t>(request.num_sge) <= max_sge_ &&
           (request.sg_list || request.num_sge == 0);
  }

 private:
  static constexpr std::uint32_t sge_size = sizeof(ibv_sge);

  static QueueSize checked(const QueueSize& wanted, const QueueSize& limit) {
    require(wanted.max_wr <= limit.max_wr && wanted.max_sge <= limit.max_sge &&
                wanted.max_inline <= limit.max_inline,
            "a queue's size is past the device's limit");
    return wanted;
  }

  std::uint32_t max_sge_;
  std::uint32_t stride_;
  std::uint32_t max_inline_;
  Storage<ibv_sge> lists_;
  const char* last_refusal_ = "";
};

// Calls `post`, which returns 0 or an errno, on each request of the list. At the first error it
// stops, points `refused` at that request, and returns the errno.
template <class Request, class Post>
int post_each(Request* list, Request*& refused, Post post) {
  for (Request* request = list; request; request = request->next) {
    if (const int error = post(*request)) {
      refused = request;
      return error;
    }
  }
  return 0;
}

}  // namespace verbena
