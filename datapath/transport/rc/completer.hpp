#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "transport/qp_tasks.hpp"
#include "transport/rc/reorder_buffer.hpp"
#include "transport/rc/requester.hpp"
#include "transport/states.hpp"
#include "wire/packet.hpp"

namespace verbena {

// The completer task of an RC or XRC QP, as rxe_comp.c is in rxe. It decides what each response or
// timeout means for the outstanding requests.
//
// It retransmits as little as it can, in ways that any RoCEv2 peer understands:
//  - After a sequence NAK, only the missing packet is retransmitted. A responder that has kept the
//    later packets then acknowledges them all. If it acknowledges just that one, we go back N.
//  - After a gap in the responses, the missing ones are requested again, and the later ones kept.
//  - After some round trips without an answer, a probe is sent. If that recovers only a part of
//    what is outstanding, we go back N.
//  - After the QP's ACK timeout, we go back N.
//
// Only the timeout counts against retry_cnt. A peer that answers is running, and the packet may
// well have been dropped by our own socket.
class Completer {
 public:
  // Made at RTS.
  Completer(QpTasks& tasks, Requester& requester);

  [[gnu::noinline]] void on_response(const wire::Packet& packet);
  // Acts as if an ACK for `psn` had arrived.
  void on_acknowledged(wire::Psn psn);
  [[gnu::noinline]] void on_congestion_notice();
  // For a QP that takes no more responses.
  void stop() { early_.clear(); }
  // Runs before the requester's turn, so that it can retransmit at once after a timeout.
  void check_timer();
  // Runs after the requester's turn, to fail a request that could not be sent, and to start the
  // timer.
  void run();

  Time deadline() const { return std::min(timeout_at_, probe_at_); }

 private:
  using State = CompleterState;

  // One response, or one expired timer, on its way through the states.
  struct Event {
    State fail(TransportError found) {
      error = found;
      return State::error;
    }

    const wire::Packet* packet = nullptr;  // Null for a timer.
    TransportError error = TransportError::none;
    bool is_kept = false;       // The packet is in the reorder buffer.
    bool is_after_gap = false;  // The packet could not be used yet.
  };

  void run_states(State first, Event& event);
  // As `run_states`, but not inlined. It is for the rare passes.
  [[gnu::cold, gnu::noinline]] void run_from(State first, Event& event);
  [[gnu::noinline]] void handle_early_responses();

  State check_psn(const wire::Packet& packet) const;
  State complete_wqe(Event& event);
  State check_ack(Event& event);
  [[gnu::noinline]] State read(Event& event);
  [[gnu::noinline]] State atomic(Event& event);
  State complete_ack(Event& event);
  State update_window(const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] State implied_nak(Event& event);
  [[gnu::cold, gnu::noinline]] State error_retry();
  [[gnu::cold, gnu::noinline]] State rnr_retry(Event& event);
  [[gnu::cold, gnu::noinline]] State probe();
  [[gnu::cold, gnu::noinline]] State timeout(Event& event);
  State error(const Event& event);

  State store_response(Event& event, Bytes data);
  void move_window(wire::Psn psn);
  bool request_missing_responses();
  bool start_recovery();
  [[gnu::cold, gnu::noinline]] void slow_down_and_go_back();
  Duration half_timeout() const;
  void stop_timers() { timeout_at_ = probe_at_ = never; }

  QpTasks& tasks_;
  Requester& requester_;
  ReorderBuffer early_;
  // The timeout runs in two halves. See `check_timer`.
  Time timeout_at_ = never;
  bool is_second_half_ = false;
  Time probe_at_ = never;
  Duration probe_interval_{};
  Time next_slowdown_ = Time::min();
  // The packet that was retransmitted for a NAK, until it is acknowledged.
  std::optional<wire::Psn> resent_;
  // The end of the responses that have been requested again.
  std::optional<wire::Psn> requested_until_;
  // The packets that were outstanding at the last probe.
  wire::Psn probed_from_;
  std::uint32_t probed_packets_ = 0;
  // These three are reset whenever the window moves.
  std::uint8_t retries_ = 0;
  std::uint8_t rnr_retries_ = 0;
  bool retrying_ = false;
};

}  // namespace verbena
