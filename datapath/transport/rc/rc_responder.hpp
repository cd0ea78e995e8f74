#pragma once

#include <cstdint>
#include <optional>

#include "transport/rc/reorder_buffer.hpp"
#include "transport/rc/responder_resources.hpp"
#include "transport/responder.hpp"

namespace verbena {

// The responder task of an RC or XRC QP, as rxe_resp.c is in rxe.
//
// `on_request` takes each packet through the states, which only note what answer is owed. `run`
// sends the answers afterwards, so that a whole burst of packets shares one ACK.
class RcResponder : public Responder {
 public:
  // An out-of-order request is dropped after this time, as it may be from an older connection.
  static constexpr Duration early_lifetime = 100ms;

  // Made at RTR.
  RcResponder(QpTasks& tasks, const ibv_qp_attr& attr);

  void on_request(const wire::Packet& packet);
  // Sends what is owed, in PSN order: READ and atomic responses, then one ACK or NAK for the rest.
  TaskResult run();

  // For a QP that stops responding. What it has executed is still acknowledged if the link has
  // room.
  void stop();
  // After a fatal error the QP moves to ERR only once the link has sent the NAK. Otherwise the
  // program could see the error and exit, and its peer would never be told the cause.
  bool awaits_transmit() const { return has_failed() && nak_->is_sent; }
  void on_transmitted();

  Time deadline() const { return early_.empty() ? never : drop_early_at_; }
  ResponderResources& resources() { return resources_; }

 private:
  struct Nak {
    wire::Psn psn;
    wire::Syndrome syndrome;
    TransportError error = TransportError::none;  // If set, the NAK is fatal.
    bool uses_a_receive = false;
    bool is_sent = false;
  };

  void handle(const wire::Packet& packet);
  template <wire::Opcode opcode>
  [[gnu::flatten, gnu::noinline]] void handle_known(const wire::Packet& packet);
  [[gnu::noinline]] void handle_any(const wire::Packet& packet);
  [[gnu::noinline]] void handle_early_requests();
  void run_states(const wire::Packet& packet, wire::OpcodeInfo info, Trace* trace);

  // The states that differ between services. The base class has the others.
  State check_psn(const Request& request) const;
  [[gnu::noinline]] State send_owed_replies();
  State check_resource(Request& request);
  State execute(Request& request);
  State queue_reply(const Request& request);
  State acknowledge(const Request& request);
  [[gnu::cold, gnu::noinline]] State duplicate_request(const wire::Packet& packet);
  [[gnu::noinline]] State err_psn_out_of_seq(const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] State err_rnr(const wire::Packet& packet);
  [[gnu::cold, gnu::noinline]] State err_fatal(const wire::Packet& packet, TransportError error);

  void accept(const Request& request, std::uint32_t psns);
  void queue_sequence_nak();
  [[gnu::cold]] void queue_fatal_nak(wire::Psn psn, TransportError error, bool uses_a_receive);
  bool has_failed() const { return nak_ && nak_->error != TransportError::none; }

  [[gnu::noinline]] TaskResult send_replies(std::uint32_t most);
  [[gnu::noinline]] void send_all_replies_now();
  [[gnu::noinline]] bool send_acknowledge(wire::Psn psn, wire::Syndrome syndrome);

  std::uint32_t msn_ = 0;
  ResponderResources resources_;
  ReorderBuffer early_;  // Requests that have arrived after a gap in the PSNs.
  Time drop_early_at_ = never;
  bool owes_ack_ = false;
  std::optional<Nak> nak_;
  bool awaits_retry_ = false;  // After one NAK, no other is sent until the expected PSN comes.
};

}  // namespace verbena
