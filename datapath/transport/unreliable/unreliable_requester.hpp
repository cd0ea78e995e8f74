#pragma once

#include <cstdint>

#include "transport/qp_tasks.hpp"
#include "transport/work_request.hpp"

namespace verbena {

// The requester task of a UC or UD QP. These services have no ACKs, so a request completes as soon
// as its last packet has been sent, and there is no completer.
class UnreliableRequester {
 public:
  // Made at RTS.
  explicit UnreliableRequester(QpTasks& tasks) : tasks_{tasks}, next_psn_{tasks.qp.attr().sq_psn} {}

  [[gnu::noinline]] TaskResult run();

  wire::Psn next_psn() const { return next_psn_; }
  bool has_outstanding_request() const { return sent_ != 0; }

 private:
  using State = RequesterState;

  bool may_send() const;
  void run_states(Turn& turn);
  State next_wqe(Turn& turn) const;
  State start_wqe(SendWqe& wqe) const;
  State local_op(const SendWqe& wqe);
  State send_packets(const SendWqe& wqe, Turn& turn);
  State update_state(const SendWqe& wqe, Turn& turn);

  SendResult send_to(wire::Path& path, const SendWqe& wqe);
  SendResult send_datagram(const SendWqe& wqe, const DatagramTarget& target);

  QpTasks& tasks_;
  wire::Psn next_psn_;
  std::uint32_t sent_ = 0;  // How many packets of the oldest request have been sent.
};

}  // namespace verbena
