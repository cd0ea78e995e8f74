#pragma once

#include <cstdint>
#include <optional>

#include "transport/ack_timing.hpp"
#include "transport/connection.hpp"
#include "transport/fault.hpp"
#include "transport/replies.hpp"
#include "transport/scatter_list.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Checks and executes the peer's requests, and answers them.
class Responder {
 public:
  // Made at RTR.
  Responder(Connection& connection, const ibv_qp_attr& attr);

  void on_request(const wire::Packet& packet);
  // Sends what is owed, in PSN order: READ and atomic replies, then one ACK or NAK for the rest.
  Pause run();

  wire::Psn expected_psn() const { return expected_psn_; }
  AckTiming& ack_timing() { return ack_; }

 private:
  struct Request {
    const wire::Packet& packet;
    ScatterList memory;  // Found by the checks, used by execute.
  };

  // The SEND or WRITE that has begun and not ended.
  struct Inbound {
    wire::Operation operation = wire::Operation::none;
    std::uint32_t received = 0;
    wire::Reth reth;
  };

  struct Nak {
    wire::Psn psn;
    wire::Syndrome syndrome;
    Fault fault = Fault::none;  // If set, the connection ends once this NAK has left.
    bool uses_a_receive = false;
  };

  // No check changes anything.
  Fault check_opcode_sequence(Request& request) const;
  Fault check_operation_enabled(Request& request) const;
  Fault check_resources(Request& request) const;
  Fault check_length(Request& request) const;
  Fault check_memory(Request& request) const;

  void execute(const Request& request);
  void execute_placement(const Request& request);
  void on_duplicate(const wire::Packet& packet);
  void on_gap();
  void reject(const wire::Packet& packet, Fault fault);
  void reject(wire::Psn psn, Fault fault, bool uses_a_receive);

  Pause send_replies(std::uint32_t most);
  bool send_acknowledge(wire::Psn psn, wire::Syndrome syndrome);
  void fail(const Nak& nak);
  bool has_failed() const { return nak_ && nak_->fault != Fault::none; }

  Connection& connection_;
  wire::Psn expected_psn_;
  std::uint32_t msn_ = 0;
  Inbound inbound_;
  Replies replies_;
  AckTiming ack_;
  std::optional<Nak> nak_;
  bool awaiting_retry_ = false;  // After one NAK, all is dropped until the expected PSN comes.
};

}  // namespace verbena
