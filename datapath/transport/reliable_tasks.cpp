#include "transport/reliable_tasks.hpp"

#include <algorithm>

namespace verbena {

void ReliableTasks::start_sending() {
  if (!sender_) sender_.emplace(connection_);
}

void ReliableTasks::on_packet(const wire::Packet& packet, const wire::Route& route) {
  if (packet.bth.opcode == wire::Opcode::cnp) [[unlikely]] {
    connection_.count(&Count::rp_cnp_handled);
    if (sender_) sender_->completer.on_congestion_notice();
    return;
  }
  if (route.is_congested()) [[unlikely]]
    on_congestion_mark(packet);

  if (packet.info.is_request())
    responder_.on_request(packet);
  else if (sender_)
    sender_->completer.on_response(packet);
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
  responder_.ack_timing().on_post();
  responder_.ack_timing().on_posted_at(connection_.world.now);
}

bool ReliableTasks::send_untimed() {
  if (!sender_ || connection_.qp.sq().empty() || connection_.path->may_lose()) return false;
  responder_.ack_timing().on_post();
  if (must_acknowledge_first()) responder_.run();
  if (is_live()) sender_->requester.run();
  if (is_live() && responder_.ack_timing().is_owed()) responder_.run();
  return true;
}

// Requests go first, so that whoever sees a WRITE's ACK has also seen the reply that came with it.
Pause ReliableTasks::run() {
  AckTiming& ack = responder_.ack_timing();
  if (ack.is_owed_for_send() && ack.is_held() && connection_.path->is_quick()) ack.owe_now();
  if (sender_ && !connection_.qp.sq().empty()) {
    ack.on_requests_under_way();
    if (must_acknowledge_first()) responder_.run();
  }
  const Pause sending = run_sender();
  return is_live() ? std::max(sending, responder_.run()) : Pause::idle;
}

// On an adapter a SEND completes before its reply is received, and programs count on that. But on
// UDP the ACK costs half a round trip, unless it joins the reply. The receiver then puts it back in
// front. As a network may part the two, we only do so for a program that could not tell itself.
bool ReliableTasks::must_acknowledge_first() {
  if (!responder_.ack_timing().is_owed_for_send()) return false;
  Qp& qp = connection_.qp;
  const std::uint32_t length = qp.sq().front().length;
  const bool is_one_packet = qp.sq().size() == 1 && length != 0 && length <= connection_.mtu();
  return !is_one_packet || qp.shows_completion_order() || !connection_.path->joins_packets();
}

Pause ReliableTasks::run_sender() {
  if (!sender_ || !is_live() || sender_->requester.is_idle()) return Pause::idle;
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

Time ReliableTasks::deadline() const {
  const Time answering = responder_.deadline();
  if (!sender_) return answering;
  return std::min({answering, sender_->requester.deadline(), sender_->completer.deadline()});
}

void ReliableTasks::report_psns(ibv_qp_attr& attr) const {
  attr.rq_psn = responder_.expected_psn().value();
  if (sender_) attr.sq_psn = sender_->requester.next_psn().value();
}

}  // namespace verbena
