#pragma once

#include <cstdint>

#include "memory/scatter_list.hpp"
#include "transport/connection.hpp"
#include "wire/packet.hpp"

namespace verbena {

// The part of a responder that all services share: it checks a request packet, and places its data.
// PSNs, and the answer to a fault, are its owner's business.
class Executor {
 public:
  struct Request {
    const wire::Packet& packet;
    const wire::OpcodeInfo info;  // The packet's. As a copy, it can be a constant to the compiler.
    ScatterList& memory;          // Found by the checks, and used afterwards.
    bool has_reply_room = true;   // For a READ or an atomic.
    const wire::Route* route = nullptr;  // For a datagram, whose receive starts with a GRH.
  };

  explicit Executor(Connection& connection) : connection_{connection}, qp_{connection.qp} {}

  // Touches no memory. It may borrow a receive from an SRQ, which the QP keeps until it is used.
  Fault check(Request& request);
  // For a SEND or WRITE that has passed the checks. Its last packet completes the receive.
  Fault place(const Request& request);
  // Forgets the message under way. Its receive will serve the next.
  void abandon() { inbound_ = {}; }

  // Whether a fault in this packet strikes a receive.
  bool involves_a_receive(const wire::Packet& packet) const {
    return uses_a_receive(packet.info) || inbound_.operation == wire::Operation::send;
  }
  // The right that it needs, of the QP and of its memory.
  static unsigned remote_access(wire::Operation operation);
  static bool uses_a_receive(wire::OpcodeInfo info) {
    return info.operation == wire::Operation::send || info.has(wire::part::immdt);
  }

 private:
  // The SEND or WRITE that has begun and not ended.
  struct Inbound {
    wire::Operation operation = wire::Operation::none;
    std::uint32_t received = 0;
    wire::Reth reth;
    wire::Srqn srq{};
  };

  Fault check_opcode_sequence(const Request& request) const;
  Fault check_target(const Request& request);
  Fault check_resources(const Request& request);
  Fault check_length(const Request& request) const;
  Fault check_memory(Request& request);

  bool select_xrc_srq(wire::Srqn number);
  bool end_write(const Request& request) const;
  void describe(const Request& request, ibv_wc& completion) const;

  Connection& connection_;
  Qp& qp_;
  Inbound inbound_;
};

}  // namespace verbena
