#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// The states of the three tasks, in the order in which they run. docs/tasks.md has their diagrams.

namespace verbena {

// One pass handles one request, or one burst of its packets. In rxe these are the steps of
// rxe_requester, which has no enum.
enum class RequesterState : std::uint8_t {
  next_wqe,      // Picks the WQE that holds the next PSN to send.
  start_wqe,     // Gives a new WQE its PSNs.
  local_op,      // Binds or invalidates a memory window.
  check_order,   // Waits for a fence, or for a free responder resource at the peer.
  check_window,  // Waits for ACKs, or for other QPs to have their turn.
  send_short,    // Builds a run of one-packet requests in one burst.
  send_packets,  // Builds the next packets of any other request.
  update_state,  // Moves the PSN past what the link has taken.
  done,
};

constexpr std::string_view name_of(RequesterState state) {
  constexpr std::array names{"next_wqe",     "start_wqe",    "local_op",
                             "check_order",  "check_window", "send_short",
                             "send_packets", "update_state", "done"};
  static_assert(names.size() == static_cast<std::size_t>(RequesterState::done) + 1);
  return names[static_cast<std::size_t>(state)];
}

// One pass handles one request packet. These correspond to rxe's resp_states.
enum class ResponderState : std::uint8_t {
  check_psn,
  send_owed_replies,  // Sends the READ responses that must come before this request.
  check_op_seq,       // First, middle and last packets must come in order.
  check_op_valid,     // The QP must allow the operation.
  check_resource,     // It needs a posted receive, or a responder resource.
  check_length,
  check_rkey,   // Looks up the R_Key, or the L_Keys of a SEND's receive.
  execute,      // Copies the payload, or applies the atomic.
  queue_reply,  // Keeps a READ or an atomic until its response has been sent.
  complete,     // Completes the receive.
  acknowledge,  // Notes that an ACK is owed.
  duplicate_request,
  err_psn_out_of_seq,  // Class B: the request is dropped, and the requester retransmits.
  err_rnr,             // Class B: the same, after a delay.
  err_bad_request,     // Class C: the requester's mistake ends the connection.
  err_malformed_wqe,   // Class A: the mistake is in our own program's receive.
  done,
};

constexpr std::string_view name_of(ResponderState state) {
  constexpr std::array names{"check_psn",
                             "send_owed_replies",
                             "check_op_seq",
                             "check_op_valid",
                             "check_resource",
                             "check_length",
                             "check_rkey",
                             "execute",
                             "queue_reply",
                             "complete",
                             "acknowledge",
                             "duplicate_request",
                             "err_psn_out_of_seq",
                             "err_rnr",
                             "err_bad_request",
                             "err_malformed_wqe",
                             "done"};
  static_assert(names.size() == static_cast<std::size_t>(ResponderState::done) + 1);
  return names[static_cast<std::size_t>(state)];
}

// One pass handles one response or one expired timer. These correspond to rxe's comp_state. A plain
// ACK passes only check_psn, complete_wqe, which also moves the window, and check_ack.
enum class CompleterState : std::uint8_t {
  check_psn,
  complete_wqe,   // Completes the SENDs and WRITEs that the response acknowledges.
  check_ack,      // Decides what kind of response it is.
  read,           // Copies a READ response into the request's buffer.
  atomic,         // Stores an atomic's result.
  complete_ack,   // Completes the READ or atomic whose last response this is.
  update_window,  // Moves the window past a READ or atomic response.
  implied_nak,    // A READ or atomic response before this one is missing.
  error_retry,    // Retransmits after a sequence NAK.
  rnr_retry,      // Backs off after an RNR NAK.
  probe,          // Retransmits a little, after some round trips without an answer.
  timeout,        // Retransmits everything, after the QP's ACK timeout.
  error,          // Fails the oldest request, and with it the QP.
  done,
};

constexpr std::string_view name_of(CompleterState state) {
  constexpr std::array names{"check_psn",   "complete_wqe", "check_ack",     "read",
                             "atomic",      "complete_ack", "update_window", "implied_nak",
                             "error_retry", "rnr_retry",    "probe",         "timeout",
                             "error",       "done"};
  static_assert(names.size() == static_cast<std::size_t>(CompleterState::done) + 1);
  return names[static_cast<std::size_t>(state)];
}

}  // namespace verbena
