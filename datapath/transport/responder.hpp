#pragma once

#include <cstdint>
#include <optional>

#include "transport/ack_timing.hpp"
#include "transport/connection.hpp"
#include "transport/early_requests.hpp"
#include "transport/executor.hpp"
#include "transport/replies.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Executes the peer's RC or XRC requests once and in order, and answers them.
class Responder {
 public:
  // Made at RTR.
  Responder(Connection& connection, const ibv_qp_attr& attr);

  void on_request(const wire::Packet& packet);
  // Sends what is owed, in PSN order: READ and atomic replies, then one ACK or NAK for the rest.
  Pause run();

  Time deadline() const;
  wire::Psn expected_psn() const { return expected_psn_; }
  AckTiming& ack_timing() { return ack_; }
  Replies& replies() { return replies_; }

 private:
  struct Nak {
    wire::Psn psn;
    wire::Syndrome syndrome;
    Fault fault = Fault::none;  // If set, the connection ends once this NAK has left.
    bool uses_a_receive = false;
  };

  void on_expected(const wire::Packet& packet);
  template <wire::Opcode opcode>
  [[gnu::flatten, gnu::noinline]] void serve_known(const wire::Packet& packet);
  [[gnu::noinline]] void serve_any(const wire::Packet& packet);
  void serve(const wire::Packet& packet, wire::OpcodeInfo info);
  [[gnu::noinline]] void catch_up();
  Fault execute(const Executor::Request& request);
  Fault execute_placement(const Executor::Request& request);
  [[gnu::cold, gnu::noinline]] void on_duplicate(const wire::Packet& packet);
  [[gnu::noinline]] void on_early(const wire::Packet& packet);
  void report_gap();
  [[gnu::cold, gnu::noinline]] void refuse(const wire::Packet& packet, Fault fault);
  [[gnu::cold, gnu::noinline]] void reject(wire::Psn psn, Fault fault, bool uses_a_receive);

  [[gnu::noinline]] Pause send_replies(std::uint32_t most);
  [[gnu::noinline]] bool send_acknowledge(wire::Psn psn, wire::Syndrome syndrome);
  bool has_failed() const { return nak_ && nak_->fault != Fault::none; }

  Connection& connection_;
  Executor executor_;
  wire::Psn expected_psn_;
  std::uint32_t msn_ = 0;
  Replies replies_;
  EarlyRequests early_;
  AckTiming ack_;
  std::optional<Nak> nak_;
  bool awaiting_retry_ = false;  // After one NAK, no other is sent until the expected PSN comes.
};

}  // namespace verbena
