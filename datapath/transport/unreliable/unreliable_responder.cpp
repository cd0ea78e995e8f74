#include "transport/unreliable/unreliable_responder.hpp"

namespace verbena {

void UnreliableResponder::on_request(const wire::Packet& packet, const wire::Route& route,
                                     bool may_wait) {
  if (!may_wait || (waiting_.empty() && !should_wait(packet))) return execute(packet, route);
  if (!waiting_.push(packet, route)) count(Fault::no_receive);
}

Pause UnreliableResponder::catch_up() {
  for (; !waiting_.empty() && connection_.qp.state() != IBV_QPS_ERR; waiting_.pop()) {
    if (should_wait(waiting_.front().packet)) return Pause::blocked;
    execute(waiting_.front().packet, waiting_.front().route);
  }
  return Pause::idle;
}

bool UnreliableResponder::should_wait(const wire::Packet& packet) {
  Qp& qp = connection_.qp;
  if (!Executor::uses_a_receive(packet.info)) return false;
  if (!qp.rq().empty() || (qp.srq() && qp.srq()->has_receives())) {
    hold_until_ = never;
    return false;
  }
  if (hold_until_ == never && qp.unpolled_completions() >= backlog)
    hold_until_ = connection_.world.now + longest_hold;
  return hold_until_ != never && connection_.world.now < hold_until_;
}

void UnreliableResponder::execute(const wire::Packet& packet, const wire::Route& route) {
  Qp& qp = connection_.qp;
  if (packet.info.is_first() || packet.bth.psn != expected_psn_) executor_.abandon();
  expected_psn_ = packet.bth.psn + 1;

  ScatterList memory{connection_.world};
  Executor::Request request{packet, packet.info, memory};
  if (qp.service() == wire::Service::ud) request.route = &route;
  Fault fault = executor_.check(request);
  if (fault == Fault::none) fault = executor_.place(request);
  if (fault == Fault::none) return;
  count(fault);
  if (Witness* witness = connection_.world.witness) witness->on_refusal(qp, packet, fault);
  qp.fail_receive(fault, executor_.involves_a_receive(packet));
  executor_.abandon();
}

void UnreliableResponder::count(Fault fault) const {
  if (fault == Fault::bad_qkey)
    connection_.count(&Count::bad_qkey_pkts);
  else if (fault == Fault::no_receive)
    connection_.count(&Count::no_receive_pkts);
  else
    connection_.count(&Count::refused_pkts);
}

}  // namespace verbena
