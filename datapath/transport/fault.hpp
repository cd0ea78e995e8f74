#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "wire/headers.hpp"

namespace verbena {

// What a responder can find wrong with a request.
enum class Fault : std::uint8_t {
  none,
  receiver_not_ready,  // The only one that the connection survives.
  opcode_sequence,
  operation_disabled,
  too_many_reads,
  misaligned_atomic,
  bad_length,
  receive_too_short,
  bad_rkey,
  bad_receive_buffer,
};

// The responder sends the NAK and enters the error state. It tells its own program through the
// receive that the request was using, or if there is none through an async event.
struct Reaction {
  wire::NakCode nak;
  ibv_wc_status receive_status;
  ibv_event_type event;
};

constexpr Reaction reaction(Fault fault) {
  using enum wire::NakCode;
  switch (fault) {
    case Fault::receive_too_short:
      return {invalid_request, IBV_WC_LOC_LEN_ERR, IBV_EVENT_QP_REQ_ERR};
    case Fault::bad_rkey:
      return {remote_access_error, IBV_WC_LOC_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR};
    case Fault::bad_receive_buffer:
      return {remote_operational_error, IBV_WC_LOC_PROT_ERR, IBV_EVENT_QP_FATAL};
    default: return {invalid_request, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR};
  }
}

// How a request completes when the responder refuses it for good.
constexpr ibv_wc_status requester_status(wire::NakCode nak) {
  switch (nak) {
    case wire::NakCode::invalid_request: return IBV_WC_REM_INV_REQ_ERR;
    case wire::NakCode::remote_access_error: return IBV_WC_REM_ACCESS_ERR;
    default: return IBV_WC_REM_OP_ERR;
  }
}

}  // namespace verbena
