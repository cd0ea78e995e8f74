#pragma once

#include <cstdint>

#include "transport/connection.hpp"
#include "transport/requester.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Turns responses into send completions, and silence or a NAK into a retry.
class Completer {
 public:
  // Made at RTS.
  Completer(Connection& connection, Requester& requester);

  void on_response(const wire::Packet& packet);
  // Runs before the requester, which then sends whatever a timeout has called for.
  void check_timer();
  // Runs after the requester, to report a request that it could not send, and to set the timer.
  void run();

  Time deadline() const { return timeout_at_; }

 private:
  bool acknowledge_before(wire::Psn psn);
  void on_data(const wire::Packet& packet);
  void on_nak(wire::NakCode code);
  void on_rnr_nak(std::uint8_t timer);

  void advance_to(wire::Psn psn);
  void retry_once();
  void retry();
  void fail(Fault fault) { connection_.qp.fail_send(fault); }

  Connection& connection_;
  Requester& requester_;
  Time timeout_at_ = never;
  // All three start afresh whenever the window moves.
  std::uint8_t retries_ = 0;
  std::uint8_t rnr_retries_ = 0;
  bool retrying_ = false;
};

}  // namespace verbena
