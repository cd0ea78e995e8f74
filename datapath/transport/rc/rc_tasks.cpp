#include "transport/rc/rc_tasks.hpp"

#include <algorithm>

namespace verbena {

void ReliableTasks::prepare_for(const ibv_qp_attr& attr) {
  responder_.replies().grow(attr.max_dest_rd_atomic);
  awaited_replies_.grow(attr.max_rd_atomic);
}

void ReliableTasks::start_sending() {
  if (!sender_) sender_.emplace(connection_, awaited_replies_);
}

void ReliableTasks::on_packet(const wire::Packet& packet, const wire::Route& route) {
  if (packet.bth.opcode == wire::Opcode::cnp) [[unlikely]] {
    connection_.count(&Count::rp_cnp_handled);
    if (sender_) sender_->completer.on_congestion_notice();
    return;
  }
  if (route.is_congested()) [[unlikely]]
    on_congestion_mark(packet);

  if (!packet.info.is_request()) return on_response(packet);
  const bool is_write =
      packet.info.operation == wire::Operation::write && !packet.info.has(wire::part::immdt);
  if (packet.info.is_last() || !is_write) {
    delay_.on_request(is_write, connection_.world.now);
    end_delay();
  }
  if (is_live()) responder_.on_request(packet);
}

void ReliableTasks::on_response(const wire::Packet& packet) {
  if (!sender_) return;
  if (!delay_.is_wanted() || !ends_a_lone_write(packet))
    sender_->completer.on_response(packet);
  else if (!delay_.is_running())
    delay_.start(packet.bth.psn, connection_.world.now);
}

bool ReliableTasks::ends_a_lone_write(const wire::Packet& packet) const {
  Qp& qp = connection_.qp;
  if (qp.sq().size() != 1 || !sender_->requester.is_outstanding(packet.bth.psn)) return false;
  const SendWqe& wqe = qp.sq().front();
  return wqe.operation == wire::Operation::write && wqe.extra == wire::Extra::none &&
         (wqe.signaled || qp.signals_all()) && packet.bth.psn + 1 == wqe.end_psn() &&
         packet.is_ack();
}

void ReliableTasks::end_delay() {
  if (delay_.is_running()) sender_->completer.on_acknowledged(delay_.stop());
}

void ReliableTasks::on_receipt(wire::Psn psn) {
  if (sender_) sender_->completer.on_acknowledged(psn);
}

// A CNP that the link has no room for is not kept, since the next mark will call for another.
void ReliableTasks::on_congestion_mark(const wire::Packet& packet) {
  constexpr Duration cnp_interval = 50us;
  World& world = connection_.world;
  connection_.count(&Count::np_ecn_marked_roce_packets);
  // The pace of READ responses is set by our own window.
  if (sender_ && packet.info.operation == wire::Operation::read_response)
    sender_->completer.on_congestion_notice();

  const wire::Qpn peer{connection_.qp.attr().dest_qp_num};
  if (world.now < next_cnp_ ||
      !send_headers(connection_, {.bth = {.opcode = wire::Opcode::cnp, .destination = peer}}))
    return;
  connection_.count(&Count::np_cnp_sent);
  next_cnp_ = world.now + cnp_interval;
}

void ReliableTasks::on_post() {
  if (is_live()) end_delay();
  delay_.on_post(connection_.world.now);
}

// Answers go first. On an adapter a SEND completes before its reply is received, and programs count
// on that.
Pause ReliableTasks::run() {
  const Pause answering = responder_.run();
  if (delay_.deadline() <= connection_.world.now) [[unlikely]] {
    delay_.on_deadline();
    end_delay();
  }
  return std::max(answering, run_sender());
}

Pause ReliableTasks::run_sender() {
  if (!sender_ || !is_live() || sender_->requester.is_idle()) return Pause::idle;
  sender_->completer.check_timer();
  if (!is_live()) return Pause::idle;
  const Pause pause = sender_->requester.run();
  if (is_live()) sender_->completer.run();
  return pause;
}

void ReliableTasks::stop() {
  responder_.stop();
  if (sender_) sender_->completer.stop();
}

Time ReliableTasks::deadline() const {
  const Time answering = responder_.deadline();
  if (!sender_) return answering;
  return std::min(
      {answering, delay_.deadline(), sender_->requester.deadline(), sender_->completer.deadline()});
}

void ReliableTasks::report_psns(ibv_qp_attr& attr) const {
  attr.rq_psn = responder_.expected_psn().value();
  if (sender_) attr.sq_psn = sender_->requester.next_psn().value();
}

}  // namespace verbena
