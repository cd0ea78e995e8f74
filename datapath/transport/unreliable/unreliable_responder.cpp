#include "transport/unreliable/unreliable_responder.hpp"

#include "transport/state_machine.hpp"

namespace verbena {

void UnreliableResponder::on_request(const wire::Packet& packet, const wire::Route& route,
                                     bool may_wait) {
  if (!may_wait || (waiting_.empty() && !should_wait(packet))) return run_states(packet, route);
  if (!waiting_.push(packet, route)) count(TransportError::no_receive);
}

TaskResult UnreliableResponder::catch_up() {
  for (; !waiting_.empty() && qp_.state() != IBV_QPS_ERR; waiting_.pop()) {
    if (should_wait(waiting_.front().packet)) return TaskResult::blocked;
    run_states(waiting_.front().packet, waiting_.front().route);
  }
  return TaskResult::idle;
}

bool UnreliableResponder::should_wait(const wire::Packet& packet) {
  if (!uses_a_receive(packet.info)) return false;
  if (!qp_.rq().empty() || (qp_.srq() && qp_.srq()->has_receives())) {
    wait_until_ = never;
    return false;
  }
  if (wait_until_ == never && qp_.unpolled_completions() >= backlog)
    wait_until_ = tasks_.context.now + longest_wait;
  return wait_until_ != never && tasks_.context.now < wait_until_;
}

// Nothing is acknowledged, so a pass that reaches `acknowledge` is over.
void UnreliableResponder::run_states(const wire::Packet& packet, const wire::Route& route) {
  ScatterList memory{tasks_.context};
  Request request{packet, packet.info, memory};
  if (qp_.service() == wire::Service::ud) request.route = &route;
  begin_trace(packet);
  StateMachine pass{State::check_psn, tasks_.trace};
  if (pass.enters(State::check_psn)) pass.go(check_psn(request));
  if (pass.enters(State::check_op_seq)) pass.go(check_op_seq(request));
  if (pass.enters(State::check_op_valid)) pass.go(check_op_valid(request));
  if (pass.enters(State::check_resource)) pass.go(check_receive(request));
  if (pass.enters(State::check_length)) pass.go(check_length(request));
  if (pass.enters(State::check_rkey)) pass.go(check_rkey(request));
  if (pass.enters(State::execute)) pass.go(copy_payload(request));
  if (pass.enters(State::complete)) pass.go(complete(request));
  if (pass.enters(State::err_rnr)) pass.go(drop(request));
  if (pass.enters(State::err_bad_request)) pass.go(drop(request));
  if (pass.enters(State::err_malformed_wqe)) pass.go(drop(request));
}

// Any PSN is accepted. After a gap, `check_op_seq` refuses packets until a new message starts.
ResponderState UnreliableResponder::check_psn(const Request& request) {
  const wire::Psn psn = request.packet.bth.psn;
  if (request.info.is_first() || psn != expected_psn_) abandon_message();
  expected_psn_ = psn + 1;
  return State::check_op_seq;
}

// Most errors are class D on these services: the message is dropped, and nobody is told.
ResponderState UnreliableResponder::drop(const Request& request) {
  count(request.error);
  if (ErrorObserver* observer = tasks_.context.observer)
    observer->on_refusal(qp_, request.packet, request.error);
  qp_.fail_receive(request.error, involves_a_receive(request.packet));
  abandon_message();
  return State::done;
}

void UnreliableResponder::count(TransportError error) const {
  if (error == TransportError::bad_qkey)
    tasks_.count(&Count::bad_qkey_pkts);
  else if (error == TransportError::no_receive)
    tasks_.count(&Count::no_receive_pkts);
  else
    tasks_.count(&Count::refused_pkts);
}

}  // namespace verbena
