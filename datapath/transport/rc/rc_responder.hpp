#pragma once

#include <cstdint>
#include <optional>

#include "transport/connection.hpp"
#include "transport/rc/reorder_buffer.hpp"
#include "transport/rc/responder_resources.hpp"
#include "transport/responder.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Executes the peer's RC or XRC requests once and in order, and answers them.
class Responder {
 public:
  // A request that has come early is forgotten after this. It may be from an older connection.
  static constexpr Duration early_lifetime = 100ms;

  // Made at RTR.
  Responder(Connection& connection, const ibv_qp_attr& attr);

  void on_request(const wire::Packet& packet);
  // Sends what is owed, in PSN order: READ and atomic replies, then one ACK or NAK for the rest.
  Pause run();

  // For a QP that stops answering. What it has executed is still acknowledged, if there is room.
  void stop();
  // A fault ends the connection only after the link has sent its NAK. Otherwise the program could
  // hear of the fault and leave, and its peer would not be told the cause.
  bool awaits_flush() const { return has_failed() && nak_->is_sent; }
  void on_flushed();

  Time deadline() const { return early_.empty() ? never : forget_early_at_; }
  wire::Psn expected_psn() const { return expected_psn_; }
  Replies& replies() { return replies_; }

 private:
  struct Nak {
    wire::Psn psn;
    wire::Syndrome syndrome;
    Fault fault = Fault::none;  // If set, the connection ends once this NAK has left.
    bool uses_a_receive = false;
    bool is_sent = false;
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
  [[gnu::noinline]] void publish_replies();
  [[gnu::noinline]] bool send_acknowledge(wire::Psn psn, wire::Syndrome syndrome);
  bool has_failed() const { return nak_ && nak_->fault != Fault::none; }

  Connection& connection_;
  Executor executor_;
  wire::Psn expected_psn_;
  std::uint32_t msn_ = 0;
  Replies replies_;
  ReorderBuffer early_;
  Time forget_early_at_ = never;
  bool owes_ack_ = false;
  std::optional<Nak> nak_;
  bool awaiting_retry_ = false;  // After one NAK, no other is sent until the expected PSN comes.
};

}  // namespace verbena
