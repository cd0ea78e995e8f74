#pragma once

#include <cstdint>
#include <optional>

#include "objects/ring.hpp"
#include "transport/congestion/congestion_window.hpp"
#include "transport/congestion/round_trip.hpp"
#include "transport/qp_tasks.hpp"
#include "transport/work_request.hpp"

namespace verbena {

// For each outstanding READ request or atomic, oldest first: the PSN after its last response. Each
// of them occupies one of the peer's responder resources.
using AwaitedReplies = Ring<wire::Psn>;

// The requester task of an RC or XRC QP, as rxe_req.c is in rxe. It turns the send queue into
// packets.
//
//   oldest_psn          next_psn             fresh_psn
//       | sent, not acked  | to be retransmitted | never sent
//
// Except during a retransmission, next_psn equals fresh_psn.
//
// A responder sends READ responses as fast as it can. So a long READ is split into several READ
// requests, which the window paces. A retransmitted request never spans two of them, as it must
// match a responder resource that the peer has kept.
class Requester {
 public:
  // Made at RTS. `awaited` has room for max_rd_atomic entries.
  Requester(QpTasks& tasks, AwaitedReplies& awaited, std::shared_ptr<SharedWindow> shared_window);

  [[gnu::noinline]] TaskResult run();

  wire::Psn oldest_psn() const { return oldest_psn_; }
  wire::Psn next_psn() const { return next_psn_; }
  bool is_outstanding(wire::Psn psn) const {
    return psn.since(oldest_psn_) < fresh_psn_.since(oldest_psn_);
  }
  // Whether a request has been started and has not completed.
  bool has_outstanding_request() const { return unstarted_ != tasks_.qp.sq().head(); }
  std::uint32_t in_flight() const { return next_psn_.since(oldest_psn_); }
  const RoundTrip& round_trip() const { return round_trip_; }
  // True if this QP has nothing outstanding, and cannot send because other QPs fill the shared
  // window.
  bool awaits_shared_window() const { return awaits_shared_window_; }
  bool is_backing_off() const { return resume_at_ != never; }
  bool is_idle() const { return tasks_.qp.sq().empty() && !is_backing_off(); }
  Time deadline() const { return resume_at_; }

  // The completer calls the rest.

  // All PSNs before `psn` have been acknowledged, and the completer has completed their requests.
  void slide_window(wire::Psn psn);
  // Retransmits everything from the oldest outstanding PSN on, in the next turn.
  void go_back_n();
  // Retransmits only the oldest packet of a SEND or WRITE, at once. Returns false if it could not.
  bool resend_oldest() { return in_flight() != 0 && resend(tasks_.qp.sq().head(), oldest_psn_); }
  // Requests the oldest READ's or atomic's responses before `limit` again, at once. The peer must
  // be known to have executed the request. Returns the PSN after the last one requested, or nothing
  // if it could not send.
  std::optional<wire::Psn> request_again(wire::Psn limit);
  // Retransmits the least that will make the peer show what has been lost.
  void probe();
  CongestionWindow& window() { return window_; }
  void back_off_until(Time time) { resume_at_ = time; }

 private:
  using State = RequesterState;

  void run_states(Turn& turn);
  State next_wqe() const;
  State start_wqe(SendWqe& wqe, Turn& turn);
  State local_op(const SendWqe& wqe);
  State check_order(const SendWqe& wqe, Turn& turn) const;
  State check_window(const SendWqe& wqe, Turn& turn);
  State send_short(Turn& turn);
  State send_packets(SendWqe& wqe, Turn& turn);
  State update_state(Turn& turn);

  void assign_psns(SendWqe& wqe, wire::Psn psn);
  bool has_window_for(const SendWqe& wqe) const;
  bool paces_reads() const;
  std::uint32_t read_window() const;
  std::uint32_t next_reply_length(const SendWqe& wqe) const;
  bool resend(SendQueue::Index index, wire::Psn psn);
  bool resend_request_for(wire::Psn from, wire::Psn end);
  bool must_let_others_send() const;
  void update_share();
  // Each of these returns the number of PSNs that it has used, which for a READ is that of its
  // responses.
  [[gnu::noinline]] SendResult send_next(const SendWqe& wqe);
  SendResult send_data(SendQueue::Index index, wire::Psn from, std::uint32_t most,
                       std::uint32_t ack_interval);
  SendResult request_reply(SendQueue::Index index, wire::Psn from, std::uint32_t packets);

  QpTasks& tasks_;
  AwaitedReplies& awaited_;
  const std::uint32_t turn_length_;
  CongestionWindow window_;
  SharedWindow::Share share_;
  bool awaits_shared_window_ = false;
  RoundTrip round_trip_;
  SendQueue::Index cursor_;     // The WQE that holds next_psn.
  SendQueue::Index unstarted_;  // The first WQE that has no PSNs yet.
  wire::Psn oldest_psn_;
  wire::Psn next_psn_;
  wire::Psn fresh_psn_;
  Time resume_at_ = never;  // Set while backing off after an RNR NAK.
};

}  // namespace verbena
