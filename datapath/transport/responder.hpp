#pragma once

#include <cstdint>

#include "memory/scatter_list.hpp"
#include "transport/qp_tasks.hpp"
#include "transport/states.hpp"
#include "wire/packet.hpp"

namespace verbena {

// The responder's states that are the same for every service. RcResponder and UnreliableResponder
// each add their own handling of PSNs and errors, and a driver.
class Responder {
 public:
  // The access rights that an operation needs, both of the QP and of the memory.
  static unsigned remote_access(wire::Operation operation, wire::Feth feth);
  static bool uses_a_receive(wire::OpcodeInfo info) {
    return info.operation == wire::Operation::send || info.has(wire::part::immdt);
  }

  wire::Psn expected_psn() const { return expected_psn_; }

 protected:
  using State = ResponderState;

  // One request packet on its way through the states. Pass it only to functions that can be
  // inlined: once its address escapes, the compiler no longer treats `info` as a constant.
  struct Request {
    // Records the error, and returns the state that handles its class.
    State fail(TransportError found);

    const wire::Packet& packet;
    const wire::OpcodeInfo info;  // The packet's. As a copy, it can be a constant to the compiler.
    ScatterList& memory;          // `check_rkey` fills it, and `execute` uses it.
    const wire::Route* route = nullptr;  // For a datagram, whose receive starts with a GRH.
    std::uint64_t original = 0;          // What an atomic has found in memory.
    TransportError error = TransportError::none;
  };

  Responder(QpTasks& tasks, const ibv_qp_attr& attr)
      : tasks_{tasks}, qp_{tasks.qp}, expected_psn_{attr.rq_psn} {}

  // The checks touch none of the program's memory.
  State check_op_seq(Request& request) const;
  State check_op_valid(Request& request);
  // It may take a receive from an SRQ, which the QP then keeps until a message has used it.
  State check_receive(Request& request);
  State check_length(Request& request) const;
  State check_rkey(Request& request);
  // The `execute` state of a SEND or a WRITE.
  State copy_payload(Request& request);
  State complete(const Request& request);

  // Forgets a message that has begun. Its receive will serve the next one.
  void abandon_message() { message_ = {}; }
  // Whether an error in this packet is reported through a receive's completion.
  bool involves_a_receive(const wire::Packet& packet) const {
    return uses_a_receive(packet.info) || message_.operation == wire::Operation::send;
  }
  void begin_trace(const wire::Packet& packet) const {
    if (tasks_.trace) [[unlikely]]
      tasks_.trace->begin(qp_.number(), "responder", packet);
  }

  QpTasks& tasks_;
  Qp& qp_;
  wire::Psn expected_psn_;

 private:
  // The SEND or WRITE whose first packet has come, and whose last has not.
  struct PartialMessage {
    wire::Operation operation = wire::Operation::none;
    std::uint32_t received = 0;
    wire::Reth reth;
    wire::Srqn srq{};
  };

  State check_receive_buffer(Request& request);
  bool select_xrc_srq(wire::Srqn number);
  bool copy_end_of_write(const Request& request) const;
  bool has_grh(const wire::Packet& datagram) const;
  [[gnu::noinline]] bool copy_grh(const wire::Packet& packet, const wire::Route& route,
                                  const ScatterList& memory) const;
  [[gnu::noinline]] void fill_local_route(const wire::Packet& packet, const wire::Route* route,
                                          ibv_wc& completion) const;
  void fill_completion(const Request& request, ibv_wc& completion) const;

  PartialMessage message_;
};

}  // namespace verbena
