#include "transport/qp_tasks.hpp"

#include <utility>

namespace verbena {

QpTasks::QpTasks(Ref<Qp> reference, TaskContext& lane_context,
                 std::unique_ptr<wire::Path> first_path)
    : qp{*reference},
      context{lane_context},
      trace{context.trace && context.trace->follows(qp.number()) ? context.trace : nullptr},
      path{std::move(first_path)},
      reference_{std::move(reference)} {
  note("tasks start, and take the QP");
}

QpTasks::~QpTasks() { note("tasks stop with {} outstanding, and drop the QP", qp.sq().size()); }

bool QpTasks::accepts(const wire::Packet& packet) const {
  if (packet.bth.opcode == wire::Opcode::cnp) return is_reliable(qp.service());
  return service_of(packet.bth.opcode) == qp.service() &&
         qp.type() != (packet.info.is_request() ? IBV_QPT_XRC_SEND : IBV_QPT_XRC_RECV);
}

bool QpTasks::admit(const wire::Packet& packet) {
  TrafficCounters& traffic = qp.counters().traffic;
  ++traffic.rcvd_pkts;
  traffic.rcvd_payload_bytes += packet.payload.size();
  if (!is_live()) [[unlikely]] {
    note("PSN {:#08x} is dropped in ERR", packet.bth.psn.value());
    return false;
  }
  if (qp.state() == IBV_QPS_RTR && path && packet.info.is_request() &&
      !std::exchange(is_established_, true)) [[unlikely]]
    qp.raise(IBV_EVENT_COMM_EST);
  return true;
}

void QpTasks::drain_or_flush() {
  if (!is_live()) stop();
  if (qp.state() == IBV_QPS_SQD && !has_outstanding_request()) qp.on_send_queue_drained();
  if (qp.state() >= IBV_QPS_SQE) flush_queues();
}

void QpTasks::fail_send(TransportError error) {
  note("fails wr_id {}", qp.sq().front().wr_id);
  if (context.observer) context.observer->on_failed_send(qp, error);
  qp.fail_send(error);
}

void QpTasks::flush_queues() {
  if (!qp.sq().empty()) note("flushes {} from the send queue", qp.sq().size());
  qp.flush();
  if (context.observer && qp.has_lost_a_cq() && !std::exchange(has_reported_lost_cq_, true))
    context.observer->on_lost_cq(qp);
}

}  // namespace verbena
