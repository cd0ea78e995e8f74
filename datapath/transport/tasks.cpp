#include "transport/tasks.hpp"

#include <algorithm>
#include <utility>

namespace verbena {

Tasks::Tasks(Ref<Qp> qp, const ibv_qp_attr& attr, World& world, std::unique_ptr<wire::Path> path)
    : qp_{std::move(qp)},
      connection_{*qp_, world, std::move(path)},
      responder_{connection_, attr} {}

void Tasks::start_sending() {
  if (!sender_) sender_.emplace(connection_);
}

void Tasks::on_packet(const wire::Packet& packet) {
  if (!is_live()) return;
  if (packet.info.is_request()) {
    if (!sender_ && !std::exchange(established_, true)) qp_->raise(IBV_EVENT_COMM_EST);
    responder_.on_request(packet);
  } else if (sender_) {
    sender_->completer.on_response(packet);
  }
}

void Tasks::on_post() {
  responder_.ack_timing().on_requests_under_way(connection_.world.now, true);
}

Pause Tasks::run() {
  // Requests go first, so that whoever sees our ACK has also seen the reply that came with it.
  const Pause sending = is_live() ? run_sender() : Pause::idle;
  const Pause answering = is_live() ? responder_.run() : Pause::idle;
  if (is_live()) return std::max(sending, answering);
  qp_->flush();
  return Pause::idle;
}

Pause Tasks::run_sender() {
  if (!sender_) return Pause::idle;
  if (!qp_->sq().empty())
    responder_.ack_timing().on_requests_under_way(connection_.world.now, false);
  sender_->completer.check_timer();
  if (!is_live()) return Pause::idle;
  const Pause pause = sender_->requester.run();
  sender_->completer.run();
  return pause;
}

void Tasks::settle() {
  if (!is_live() || !responder_.ack_timing().is_owed()) return;
  responder_.ack_timing().owe_now();
  responder_.run();
}

Time Tasks::deadline() {
  if (!is_live()) return never;
  // An ACK that is overdue waits for the link, not for a time.
  const Time ack = responder_.ack_timing().due();
  const Time answering = ack > connection_.world.now ? ack : never;
  if (!sender_) return answering;
  return std::min({answering, sender_->requester.deadline(), sender_->completer.deadline()});
}

void Tasks::report_psns(ibv_qp_attr& attr) const {
  attr.rq_psn = responder_.expected_psn().value();
  if (sender_) attr.sq_psn = sender_->requester.next_psn().value();
}

}  // namespace verbena
