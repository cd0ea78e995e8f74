#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "objects/services.hpp"
#include "wire/headers.hpp"

namespace verbena {

// The errors that can occur while a QP processes a request. `error_table` says how each is handled.
enum class TransportError : std::uint8_t {
  none,

  // Errors that the requester or the completer detects.
  bad_send_buffer,  // A bad L_Key, range or access right, or an unmapped on-demand page.
  datagram_too_long,
  reads_disabled,  // max_rd_atomic is 0.
  bad_window_request,
  retries_exhausted,
  rnr_retries_exhausted,
  bad_response,
  bad_response_length,
  invalid_request_nak,
  remote_access_nak,
  remote_operation_nak,

  // Errors that the responder detects in an incoming request.
  no_receive,
  opcode_sequence,
  operation_disabled,
  bad_srq,
  bad_qkey,
  too_many_reads,
  misaligned_atomic,
  bad_length,
  bad_rkey,
  bad_invalidate,
  receive_too_short,
  bad_receive_buffer,

  cq_overrun,

  // Errors that `verbena inject` causes.
  qp_fatal,
  device_fatal,
};

// Without this hint, compilers predict that the comparison fails, and so treat success as rare.
constexpr bool is_ok(TransportError error) {
  return __builtin_expect(error == TransportError::none, true);
}

// How an error is handled on the given services. If all the optional fields are empty, the packet
// is dropped silently.
struct Reaction {
  TransportError error;
  Services services;
  // The NAK to send to the peer. An RNR NAK takes its timer value from the QP.
  std::optional<wire::Syndrome> answer;
  std::optional<ibv_qp_state> state;
  // If a send or receive request was in use, it completes with `status`. Otherwise the program gets
  // `event` as an async event.
  std::optional<ibv_wc_status> status;
  std::optional<ibv_event_type> event;
};

inline constexpr auto error_table = [] {
  using enum TransportError;
  using namespace services;
  using wire::NakCode, wire::Syndrome;
  constexpr Syndrome rnr = Syndrome::rnr_nak(0);
  constexpr Syndrome invalid = Syndrome::nak(NakCode::invalid_request);
  constexpr Syndrome access = Syndrome::nak(NakCode::remote_access_error);
  constexpr Syndrome operation = Syndrome::nak(NakCode::remote_operational_error);
  constexpr ibv_qp_state err = IBV_QPS_ERR;
  constexpr ibv_qp_state sqe = IBV_QPS_SQE;
  // clang-format off
  return std::to_array<Reaction>({
      {bad_send_buffer,       reliable,   {},        err, IBV_WC_LOC_PROT_ERR},
      {bad_send_buffer,       unreliable, {},        sqe, IBV_WC_LOC_PROT_ERR},
      {datagram_too_long,     ud,         {},        sqe, IBV_WC_LOC_LEN_ERR},
      {reads_disabled,        reliable,   {},        err, IBV_WC_LOC_QP_OP_ERR},
      {bad_window_request,    reliable,   {},        err, IBV_WC_MW_BIND_ERR},
      {bad_window_request,    uc,         {},        sqe, IBV_WC_MW_BIND_ERR},
      {retries_exhausted,     reliable,   {},        err, IBV_WC_RETRY_EXC_ERR},
      {rnr_retries_exhausted, reliable,   {},        err, IBV_WC_RNR_RETRY_EXC_ERR},
      {bad_response,          reliable,   {},        err, IBV_WC_BAD_RESP_ERR},
      {bad_response_length,   reliable,   {},        err, IBV_WC_LOC_LEN_ERR},
      {invalid_request_nak,   reliable,   {},        err, IBV_WC_REM_INV_REQ_ERR},
      {remote_access_nak,     reliable,   {},        err, IBV_WC_REM_ACCESS_ERR},
      {remote_operation_nak,  reliable,   {},        err, IBV_WC_REM_OP_ERR},

      {no_receive,            reliable,   rnr},
      {no_receive,            unreliable},
      {opcode_sequence,       reliable,   invalid,   err, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR},
      {opcode_sequence,       uc},
      {operation_disabled,    reliable,   invalid,   err, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR},
      {operation_disabled,    uc},
      {bad_srq,               xrc,        invalid,   err, {},                     IBV_EVENT_QP_REQ_ERR},
      {bad_qkey,              ud},
      {too_many_reads,        reliable,   invalid,   err, {},                     IBV_EVENT_QP_ACCESS_ERR},
      {misaligned_atomic,     reliable,   invalid,   err, {},                     IBV_EVENT_QP_ACCESS_ERR},
      {bad_length,            reliable,   invalid,   err, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR},
      {bad_length,            unreliable},
      {bad_rkey,              reliable,   access,    err, IBV_WC_LOC_ACCESS_ERR,  IBV_EVENT_QP_ACCESS_ERR},
      {bad_rkey,              uc},
      {bad_invalidate,        reliable,   access,    err, IBV_WC_MW_BIND_ERR},
      {receive_too_short,     reliable,   invalid,   err, IBV_WC_LOC_LEN_ERR},
      {receive_too_short,     unreliable, {},        {},  IBV_WC_LOC_LEN_ERR},
      {bad_receive_buffer,    reliable,   operation, err, IBV_WC_LOC_PROT_ERR},
      {bad_receive_buffer,    unreliable, {},        err, IBV_WC_LOC_PROT_ERR},

      {cq_overrun,            all,        {},        err, {},                     IBV_EVENT_QP_FATAL},
      {qp_fatal,              all,        {},        err, {},                     IBV_EVENT_QP_FATAL},
      {device_fatal,          all,        {},        err},
  });
  // clang-format on
}();

// Looks up the reaction to an error. The table must have a row for every service on which the error
// can occur.
constexpr const Reaction& reaction(wire::Service service, TransportError error) {
  return *std::ranges::find_if(error_table, [&](const Reaction& row) {
    return row.error == error && includes(row.services, service);
  });
}

}  // namespace verbena
