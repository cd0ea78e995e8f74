#pragma once

#include "transport/responder.hpp"
#include "transport/unreliable/receive_backlog.hpp"
#include "wire/address.hpp"

namespace verbena {

// The responder task of a UC or UD QP. It sends no ACK or NAK: a message that has lost a packet is
// dropped whole.
class UnreliableResponder : public Responder {
 public:
  // A program with `backlog` unpolled completions will most likely post more receives. It has run
  // out only because it shares a processor with us. So a packet waits up to `longest_wait` for a
  // receive before it is dropped.
  static constexpr std::uint32_t backlog = 16;
  static constexpr Duration longest_wait = 250ms;

  // Made at RTR.
  UnreliableResponder(QpTasks& tasks, const ibv_qp_attr& attr)
      : Responder{tasks, attr}, waiting_{tasks.context, tasks.qp.number()} {}

  // `may_wait` is false for a multicast packet, whose sender never waits for one member.
  [[gnu::noinline]] void on_request(const wire::Packet& packet, const wire::Route& route,
                                    bool may_wait);
  // Executes the packets that have been waiting for receives. Returns `blocked` while any are left.
  TaskResult run() { return waiting_.empty() ? TaskResult::idle : catch_up(); }
  void stop() { waiting_.clear(); }

 private:
  [[gnu::noinline]] TaskResult catch_up();
  bool should_wait(const wire::Packet& packet);
  void run_states(const wire::Packet& packet, const wire::Route& route);
  State check_psn(const Request& request);
  State drop(const Request& request);
  void count(TransportError error) const;

  ReceiveBacklog waiting_;
  Time wait_until_ = never;  // Set from when the receives run out until there is one again.
};

}  // namespace verbena
