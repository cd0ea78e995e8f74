#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "base/bytes.hpp"
#include "objects/ring.hpp"
#include "wire/headers.hpp"

namespace verbena {

// Work queue elements are copies: the program may reuse its request as soon as the post returns.

struct SendWqe {
  wire::Psn end_psn() const { return first_psn + packets; }

  std::uint64_t wr_id = 0;
  std::uint32_t length = 0;
  std::uint8_t num_sge = 0;
  wire::Operation operation = wire::Operation::none;
  bool with_immediate = false;
  bool is_inline = false;
  bool signaled = false;
  bool solicited = false;
  bool fenced = false;
  wire::Immediate immediate{};
  wire::Key rkey{};
  std::uint64_t remote_address = 0;
  std::uint64_t swap_or_add = 0;
  std::uint64_t compare = 0;

  // The requester fills these in when it starts the request.
  wire::Psn first_psn;
  std::uint32_t packets = 0;       // For a READ, those of the response.
  std::uint32_t reads_before = 0;  // READs and atomics started earlier on this QP.
  ibv_wc_status status = IBV_WC_SUCCESS;
};

struct ReceiveWqe {
  std::uint64_t wr_id = 0;
  std::uint8_t num_sge = 0;
};

// A ring of WQEs, each with room beside it for its scatter/gather list or its inline data.
template <class Wqe>
class WorkQueue : public Ring<Wqe> {
 public:
  using typename Ring<Wqe>::Index;

  WorkQueue(std::uint32_t max_wr, std::uint32_t max_sge, std::uint32_t max_inline)
      : Ring<Wqe>{max_wr},
        max_sge_{std::max(max_sge, 1U)},
        stride_{std::max(max_sge_, (max_inline + sge_size - 1) / sge_size)},
        lists_{std::make_unique_for_overwrite<ibv_sge[]>(std::size_t{stride_} * this->capacity())} {
  }

  std::uint32_t max_sge() const { return max_sge_; }
  std::uint32_t max_inline() const { return stride_ * sge_size; }

  std::span<const ibv_sge> sges(Index index) { return room(index).first((*this)[index].num_sge); }

 protected:
  std::span<ibv_sge> room(Index index) {
    return {&lists_[std::size_t{stride_} * this->slot(index)], stride_};
  }

 private:
  static constexpr std::uint32_t sge_size = sizeof(ibv_sge);

  std::uint32_t max_sge_;
  std::uint32_t stride_;
  std::unique_ptr<ibv_sge[]> lists_;
};

// Each `post` returns 0 or an errno, and changes nothing when it refuses.

class SendQueue : public WorkQueue<SendWqe> {
 public:
  using WorkQueue::WorkQueue;

  int post(const ibv_send_wr& request);
  MutableBytes inline_data(Index index) { return std::as_writable_bytes(room(index)); }
};

class ReceiveQueue : public WorkQueue<ReceiveWqe> {
 public:
  ReceiveQueue(std::uint32_t max_wr, std::uint32_t max_sge) : WorkQueue{max_wr, max_sge, 0} {}

  int post(const ibv_recv_wr& request);
};

}  // namespace verbena
