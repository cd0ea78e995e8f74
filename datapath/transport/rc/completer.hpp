#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "transport/connection.hpp"
#include "transport/rc/reorder_buffer.hpp"
#include "transport/rc/requester.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Turns responses into send completions, and silence or a NAK into a retry.
//
// A loss is mended in the cheapest way that works, and any RoCEv2 peer understands each:
//  - A NAK has the one missing packet sent again. A responder that has kept those behind it then
//    acknowledges them all.
//  - If it acknowledges that packet alone, the requester goes back N.
//  - A gap among the responses is asked for again, and those behind it are kept meanwhile.
//  - Silence for some round trips draws a probe. If that has mended only a part, the requester
//    goes back N.
//  - Silence for the QP's timeout has the requester go back N.
//
// Only the last uses up a retry. A peer that answers is running, and the loss may well have been in
// our own socket.
class Completer {
 public:
  // Made at RTS.
  Completer(Connection& connection, Requester& requester);

  [[gnu::noinline]] void on_response(const wire::Packet& packet);
  // As for an ACK of `psn`.
  void on_acknowledged(wire::Psn psn);
  [[gnu::noinline]] void on_congestion_notice();
  // For a QP that takes no more responses.
  void stop() { early_.clear(); }
  // Runs before the requester, which then sends whatever a timeout has called for.
  void check_timer();
  // Runs after the requester, to report a request that it could not send, and to set the timer.
  void run();

  Time deadline() const { return std::min(timeout_at_, probe_at_); }

 private:
  bool apply(const wire::Packet& packet);
  [[gnu::noinline]] void catch_up();
  bool acknowledge_before(wire::Psn psn);
  [[gnu::noinline]] void on_data(const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] void on_nak(wire::NakCode code);
  [[gnu::cold, gnu::noinline]] void on_rnr_nak(std::uint8_t timer);

  void advance_to(wire::Psn psn);
  void move_window(wire::Psn psn);
  [[gnu::cold, gnu::noinline]] void on_lost_request();
  [[gnu::cold, gnu::noinline]] void on_lost_response();
  bool ask_for_missing_responses();
  bool start_recovery();
  [[gnu::cold, gnu::noinline]] void probe();
  [[gnu::cold, gnu::noinline]] void on_timeout();
  Duration half_timeout() const;
  [[gnu::cold, gnu::noinline]] void go_back();
  void stop_timers() { timeout_at_ = probe_at_ = never; }
  [[gnu::cold, gnu::noinline]] void fail(Fault fault) { connection_.fail_send(fault); }

  Connection& connection_;
  Requester& requester_;
  ReorderBuffer early_;
  // The timeout runs in two halves. See `check_timer`.
  Time timeout_at_ = never;
  bool is_second_half_ = false;
  Time probe_at_ = never;
  Duration probe_interval_{};
  Time next_slowdown_ = Time::min();
  std::optional<wire::Psn> resent_;       // For a NAK, until an answer shows how that went.
  std::optional<wire::Psn> asked_until_;  // The end of the responses that were asked for again.
  // What was unanswered at the last probe.
  wire::Psn probed_from_;
  std::uint32_t probed_packets_ = 0;
  // All three start afresh whenever the window moves.
  std::uint8_t retries_ = 0;
  std::uint8_t rnr_retries_ = 0;
  bool retrying_ = false;
};

}  // namespace verbena
