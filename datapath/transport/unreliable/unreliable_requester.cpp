#include "transport/unreliable/unreliable_requester.hpp"

#include "transport/changed_buffers.hpp"
#include "transport/state_machine.hpp"

namespace verbena {

TaskResult UnreliableRequester::run() {
  Turn turn;
  while (may_send() && !turn.result) run_states(turn);
  return turn.result.value_or(TaskResult::idle);
}

bool UnreliableRequester::may_send() const {
  Qp& qp = tasks_.qp;
  return !qp.sq().empty() &&
         (qp.state() == IBV_QPS_RTS || (qp.state() == IBV_QPS_SQD && has_outstanding_request()));
}

// There is no window, and no READ or atomic to wait for, so the two checks are left out.
void UnreliableRequester::run_states(Turn& turn) {
  SendWqe& wqe = tasks_.qp.sq().front();
  begin_trace(tasks_, next_psn_, wqe);
  StateMachine pass{State::next_wqe, tasks_.trace};
  if (pass.enters(State::next_wqe)) pass.go(next_wqe(turn));
  if (pass.enters(State::start_wqe)) pass.go(start_wqe(wqe));
  if (pass.enters(State::local_op)) pass.go(local_op(wqe));
  if (pass.enters(State::send_packets)) pass.go(send_packets(wqe, turn));
  if (pass.enters(State::update_state)) pass.go(update_state(wqe, turn));
}

RequesterState UnreliableRequester::next_wqe(Turn& turn) const {
  if (turn.packets >= packets_per_turn) return turn.end(TaskResult::yielded);
  return has_outstanding_request() ? State::send_packets : State::start_wqe;
}

RequesterState UnreliableRequester::start_wqe(SendWqe& wqe) const {
  if (wqe.is_local()) return State::local_op;
  wqe.first_psn = next_psn_;
  wqe.packets = packet_count(wqe.length, tasks_.mtu());
  return State::send_packets;
}

RequesterState UnreliableRequester::local_op(const SendWqe& wqe) {
  run_local(tasks_, wqe);
  return State::done;
}

RequesterState UnreliableRequester::send_packets(const SendWqe& wqe, Turn& turn) {
  look_for_change(tasks_, tasks_.qp.sq().head(), wqe.packets - sent_);
  const auto* datagram = std::get_if<DatagramTarget>(&wqe.target);
  const auto [packets, error] =
      datagram ? send_datagram(wqe, *datagram) : send_to(*tasks_.path, wqe);
  if (error != TransportError::none) {
    sent_ = 0;
    tasks_.fail_send(error);
    return turn.end(TaskResult::idle);
  }
  turn.last_psns = packets;
  return packets == 0 ? turn.end(TaskResult::blocked) : State::update_state;
}

RequesterState UnreliableRequester::update_state(const SendWqe& wqe, Turn& turn) {
  turn.packets += turn.last_psns;
  next_psn_ += turn.last_psns;
  sent_ += turn.last_psns;
  if (sent_ == wqe.packets) {
    sent_ = 0;
    tasks_.complete_send();
  }
  return State::done;
}

SendResult UnreliableRequester::send_to(wire::Path& path, const SendWqe& wqe) {
  Qp& qp = tasks_.qp;
  ScatterList data{tasks_.context};
  if (!find_data(qp, qp.sq().head(), data)) return {.error = TransportError::bad_send_buffer};
  Message message = message_of(tasks_, wqe);
  return send_burst(tasks_, path, message, data, sent_, wqe.packets - sent_);
}

SendResult UnreliableRequester::send_datagram(const SendWqe& wqe, const DatagramTarget& target) {
  if (wqe.packets > 1) return {.error = TransportError::datagram_too_long};
  const auto paths = tasks_.context.router.paths_to(target, tasks_.context);
  if (paths.size() == 1) return send_to(*paths.front(), wqe);

  // Keys are checked even if the datagram has nowhere to go.
  if (ScatterList data{tasks_.context}; !find_data(tasks_.qp, tasks_.qp.sq().head(), data))
    return {.error = TransportError::bad_send_buffer};
  // A member whose path is full misses its copy, since it must not hold up the others.
  for (wire::Path* path : paths) {
    const SendResult copy = send_to(*path, wqe);
    if (copy.error != TransportError::none) return copy;
    if (copy.packets == 0) tasks_.count(&Count::abandoned_pkts);
  }
  return {1};
}

}  // namespace verbena
