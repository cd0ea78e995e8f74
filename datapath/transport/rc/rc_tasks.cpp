#include "transport/rc/rc_tasks.hpp"

#include <algorithm>
#include <bit>

namespace verbena {
namespace {

// Returns a GID that is the same for all QPs that lead to one host.
wire::Gid host_of(const ibv_ah_attr& address, bool is_infiniband) {
  if (!is_infiniband || address.dlid == 0) return std::bit_cast<wire::Gid>(address.grh.dgid);
  return address_of(wire::Lid{address.dlid}, {});
}

}  // namespace

RcTasks::RcTasks(Ref<Qp> reference, const ibv_qp_attr& attr, TaskContext& lane_context,
                 std::unique_ptr<wire::Path> first_path)
    : QpTasks{std::move(reference), lane_context, std::move(first_path)}, responder_{*this, attr} {
  if (path->traits().can_be_overrun)
    shared_window_ = context.shared_windows.to(host_of(attr.ah_attr, context.is_infiniband));
}

void RcTasks::modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> new_path) {
  // Only these two steps can fail, so they come first.
  responder_.resources().grow(attr.max_dest_rd_atomic);
  awaited_replies_.grow(attr.max_rd_atomic);

  if (is_live() && attr.qp_state != IBV_QPS_RTS) complete_delayed_write();
  if (new_path) path = std::move(new_path);
  qp.apply(attr);
  if (attr.qp_state == IBV_QPS_RTS && !send_side_)
    send_side_.emplace(*this, awaited_replies_, shared_window_);
}

// Requests go to the responder, and responses to the completer.
void RcTasks::on_packet(const wire::Packet& packet, const wire::Route& route, bool /*may_wait*/) {
  if (!admit(packet)) return;
  if (packet.bth.opcode == wire::Opcode::cnp) [[unlikely]] {
    count(&Count::rp_cnp_handled);
    if (send_side_) send_side_->completer.on_congestion_notice();
    return;
  }
  if (route.is_congested()) [[unlikely]]
    on_congestion_mark(packet);

  if (!packet.info.is_request()) return on_response(packet);
  const bool is_write =
      packet.info.operation == wire::Operation::write && !packet.info.has(wire::part::immdt);
  if (packet.info.is_last() || !is_write) {
    completion_delay_.on_request(is_write, context.now);
    complete_delayed_write();
  }
  if (is_live()) responder_.on_request(packet);
}

void RcTasks::on_response(const wire::Packet& packet) {
  if (!send_side_) return;
  if (!completion_delay_.is_wanted() || !ends_the_only_write(packet)) {
    send_side_->completer.on_response(packet);
  } else if (!completion_delay_.is_running()) {
    note("PSN {:#08x} ACK is put aside until the peer's next request", packet.bth.psn.value());
    completion_delay_.start(packet.bth.psn, context.now);
  }
}

bool RcTasks::ends_the_only_write(const wire::Packet& packet) const {
  if (qp.sq().size() != 1 || !send_side_->requester.is_outstanding(packet.bth.psn)) return false;
  const SendWqe& wqe = qp.sq().front();
  return wqe.operation == wire::Operation::write && wqe.extra == wire::Extra::none &&
         (wqe.signaled || qp.signals_all()) && packet.bth.psn + 1 == wqe.end_psn() &&
         packet.is_ack();
}

void RcTasks::complete_delayed_write() {
  if (completion_delay_.is_running())
    send_side_->completer.on_acknowledged(completion_delay_.stop());
}

// The QP may have been connected to another peer since the receipt was written.
void RcTasks::on_receipt(const wire::Receipt& receipt) {
  if (send_side_ && is_live() && receipt.responder == wire::Qpn{qp.attr().dest_qp_num})
    send_side_->completer.on_acknowledged(receipt.psn);
}

// If the link has no room for the CNP, it is not retried, since the next ECN mark causes another.
void RcTasks::on_congestion_mark(const wire::Packet& packet) {
  constexpr Duration cnp_interval = 50us;
  count(&Count::np_ecn_marked_roce_packets);
  // READ responses are paced by our own window, so it is we who must slow down.
  if (send_side_ && packet.info.operation == wire::Operation::read_response)
    send_side_->completer.on_congestion_notice();

  const wire::Qpn peer{qp.attr().dest_qp_num};
  if (context.now < next_cnp_ ||
      !send_headers(*this, {.bth = {.opcode = wire::Opcode::cnp, .destination = peer}}))
    return;
  count(&Count::np_cnp_sent);
  next_cnp_ = context.now + cnp_interval;
}

void RcTasks::on_post() {
  if (is_live()) complete_delayed_write();
  completion_delay_.on_post(context.now);
}

// The responder runs first, so that its ACK leaves before any message that our program has posted
// in answer. On an adapter a SEND completes before such an answer is received, and programs count
// on that.
TaskResult RcTasks::run() {
  if (!is_live()) [[unlikely]]
    return end_turn(TaskResult::idle);
  const TaskResult responding = responder_.run();
  if (completion_delay_.deadline() <= context.now) [[unlikely]] {
    completion_delay_.on_deadline();
    complete_delayed_write();
  }
  return end_turn(std::max(responding, run_send_side()));
}

TaskResult RcTasks::run_send_side() {
  if (!send_side_ || !is_live() || send_side_->requester.is_idle()) return TaskResult::idle;
  send_side_->completer.check_timer();
  if (!is_live()) return TaskResult::idle;
  const TaskResult result = send_side_->requester.run();
  if (is_live()) send_side_->completer.run();
  return result;
}

void RcTasks::stop() {
  responder_.stop();
  if (send_side_) send_side_->completer.stop();
}

bool RcTasks::awaits_transmit() const {
  return is_live() ? qp.has_acknowledged_receives() || responder_.awaits_transmit()
                   : qp.holds_receives();
}

void RcTasks::on_transmitted() {
  qp.release_acknowledged_receives();
  responder_.on_transmitted();
  if (is_live()) [[likely]]
    return;
  qp.release_all_receives();
  flush_queues();
}

Time RcTasks::deadline() const {
  if (!is_live()) return never;
  if (!send_side_) return responder_.deadline();
  return std::min({responder_.deadline(), completion_delay_.deadline(),
                   send_side_->requester.deadline(), send_side_->completer.deadline()});
}

void RcTasks::report_psns(ibv_qp_attr& attr) const {
  attr.rq_psn = responder_.expected_psn().value();
  if (send_side_) attr.sq_psn = send_side_->requester.next_psn().value();
}

}  // namespace verbena
