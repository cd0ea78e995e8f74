#pragma once

#include <cstdint>

#include "transport/connection.hpp"
#include "transport/message.hpp"

namespace verbena {

// Turns the send queue of a UC or UD QP into packets. Nothing comes back, so a request completes as
// soon as its last packet has left, and there is no completer.
class UnreliableRequester {
 public:
  // Made at RTS.
  explicit UnreliableRequester(Connection& connection)
      : connection_{connection}, next_psn_{connection.qp.attr().sq_psn} {}

  [[gnu::noinline]] Pause run();

  wire::Psn next_psn() const { return next_psn_; }
  bool is_under_way() const { return sent_ != 0; }

 private:
  bool may_send() const;
  Progress advance(SendWqe& wqe);
  Progress send_to(wire::Path& path, const SendWqe& wqe);
  Progress send_datagram(const SendWqe& wqe, const DatagramTarget& target);

  Connection& connection_;
  wire::Psn next_psn_;
  std::uint32_t sent_ = 0;  // Packets of the oldest request.
};

}  // namespace verbena
