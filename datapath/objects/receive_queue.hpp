#pragma once

#include "objects/work_queue.hpp"

namespace verbena {

struct ReceiveWqe {
  std::uint64_t wr_id = 0;
  std::uint8_t num_sge = 0;
};

// The posted receive requests of a QP or an SRQ.
class ReceiveQueue : public WorkQueue<ReceiveWqe> {
 public:
  using WorkQueue::WorkQueue;

  // Returns 0 or an errno. A refused request leaves the queue unchanged.
  int post(const ibv_recv_wr& request) {
    if (!has_valid_list(request)) return refuse_list();
    if (full()) return refuse_for_room();
    append(request.wr_id, {request.sg_list, static_cast<std::size_t>(request.num_sge)});
    return 0;
  }

  // Moves the oldest receive to the queue `to`, which must not be full.
  void move_oldest_to(ReceiveQueue& to) {
    to.append(front().wr_id, sges(head()));
    pop();
  }

 private:
  void append(std::uint64_t wr_id, std::span<const ibv_sge> list) {
    set_list(tail(), list);
    next().wr_id = wr_id;
    next().num_sge = static_cast<std::uint8_t>(list.size());
    push_next();
  }
};

}  // namespace verbena
