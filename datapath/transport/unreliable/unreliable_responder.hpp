#pragma once

#include "transport/responder.hpp"
#include "transport/unreliable/receive_backlog.hpp"
#include "wire/address.hpp"

namespace verbena {

// Executes the requests that reach a UC or UD QP. It never answers: a message that loses a packet
// is dropped whole, and the next one starts afresh.
class UnreliableResponder : public Responder {
 public:
  // A program that is so many completions behind will most likely post more receives, and is only
  // short of them because it shares its processor with us. A packet may wait so long for it.
  static constexpr std::uint32_t backlog = 16;
  static constexpr Duration longest_hold = 250ms;

  // Made at RTR.
  UnreliableResponder(QpTasks& tasks, const ibv_qp_attr& attr)
      : Responder{tasks, attr}, waiting_{tasks.context, tasks.qp.number()} {}

  // Only a packet whose sender can be paused `may_wait`.
  [[gnu::noinline]] void on_request(const wire::Packet& packet, const wire::Route& route,
                                    bool may_wait);
  // Executes the packets that have waited. It is `blocked` while any are left.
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
  Time hold_until_ = never;  // Set from when the receives run out until there is one again.
};

}  // namespace verbena
