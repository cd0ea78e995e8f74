#include "transport/reliable_tasks.hpp"

#include <algorithm>

namespace verbena {

void ReliableTasks::start_sending() {
  if (!sender_) sender_.emplace(connection_);
}

void ReliableTasks::on_packet(const wire::Packet& packet) {
  if (packet.info.is_request())
    responder_.on_request(packet);
  else if (sender_)
    sender_->completer.on_response(packet);
}

Pause ReliableTasks::run() {
  // Requests go first, so that whoever sees our ACK has also seen the reply that came with it.
  const Pause sending = run_sender();
  return is_live() ? std::max(sending, responder_.run()) : Pause::idle;
}

Pause ReliableTasks::run_sender() {
  if (!sender_) return Pause::idle;
  if (!connection_.qp.sq().empty())
    responder_.ack_timing().on_requests_under_way(connection_.world.now, false);
  sender_->completer.check_timer();
  if (!is_live()) return Pause::idle;
  const Pause pause = sender_->requester.run();
  if (is_live()) sender_->completer.run();
  return pause;
}

void ReliableTasks::settle() {
  if (!responder_.ack_timing().is_owed()) return;
  responder_.ack_timing().owe_now();
  responder_.run();
}

Time ReliableTasks::deadline() {
  // An ACK that is overdue waits for the link, not for a time.
  const Time ack = responder_.ack_timing().due();
  const Time answering = ack > connection_.world.now ? ack : never;
  if (!sender_) return answering;
  return std::min({answering, sender_->requester.deadline(), sender_->completer.deadline()});
}

void ReliableTasks::report_psns(ibv_qp_attr& attr) const {
  attr.rq_psn = responder_.expected_psn().value();
  if (sender_) attr.sq_psn = sender_->requester.next_psn().value();
}

}  // namespace verbena
