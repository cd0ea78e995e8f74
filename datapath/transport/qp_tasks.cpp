#include "transport/qp_tasks.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "transport/unreliable/lossy_path.hpp"

namespace verbena {

Tasks::Tasks(Ref<Qp> qp, const ibv_qp_attr& attr, World& world, std::unique_ptr<wire::Path> path)
    : qp_{std::move(qp)},
      connection_{*qp_, world, adapt(std::move(path), world)},
      tasks_{make_tasks(attr)} {
  if (reliable() && connection_.path->can_be_overrun())
    connection_.shared_window =
        world.shared_windows.to(std::bit_cast<wire::Gid>(attr.ah_attr.grh.dgid));
}

Tasks::Either Tasks::make_tasks(const ibv_qp_attr& attr) {
  if (is_reliable(qp_->service()))
    return Either{std::in_place_type<ReliableTasks>, connection_, attr};
  return Either{std::in_place_type<UnreliableTasks>, connection_, attr};
}

std::unique_ptr<wire::Path> Tasks::adapt(std::unique_ptr<wire::Path> path, World& world) const {
  if (!path || is_reliable(qp_->service())) return path;
  return std::make_unique<LossyPath>(std::move(path), world);
}

void Tasks::modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> path) {
  path = adapt(std::move(path), connection_.world);
  if (reliable()) reliable()->prepare_for(attr);
  if (reliable() && is_live() && attr.qp_state != IBV_QPS_RTS) reliable()->end_delay();

  if (path) connection_.path = std::move(path);
  qp_->apply(attr);
  if (attr.qp_state != IBV_QPS_RTS) return;
  if (reliable())
    reliable()->start_sending();
  else if (!unreliable().requester)
    unreliable().requester.emplace(connection_);
}

bool Tasks::accepts(const wire::Packet& packet) const {
  if (packet.bth.opcode == wire::Opcode::cnp) return is_reliable(qp().service());
  return service_of(packet.bth.opcode) == qp().service() &&
         qp().type() != (packet.info.is_request() ? IBV_QPT_XRC_SEND : IBV_QPT_XRC_RECV);
}

void Tasks::on_packet(const wire::Packet& packet, const wire::Route& route, bool may_wait) {
  TrafficCounters& traffic = qp().counters().traffic;
  ++traffic.rcvd_pkts;
  traffic.rcvd_payload_bytes += packet.payload.size();
  if (!is_live()) return;
  if (qp().state() == IBV_QPS_RTR && connection_.path && packet.info.is_request() &&
      !std::exchange(established_, true)) [[unlikely]]
    qp().raise(IBV_EVENT_COMM_EST);
  if (reliable()) [[likely]]
    reliable()->on_packet(packet, route);
  else
    unreliable().responder.on_request(packet, route, may_wait);
}

// The QP may have been connected to another peer since.
void Tasks::on_receipt(const wire::Receipt& receipt) {
  if (reliable() && is_live() && receipt.responder == wire::Qpn{qp().attr().dest_qp_num})
    reliable()->on_receipt(receipt.psn);
}

void Tasks::on_post() {
  if (reliable()) reliable()->on_post();
}

Pause Tasks::run() {
  Pause pause = Pause::idle;
  if (is_live() && reliable()) {
    pause = reliable()->run();
  } else if (is_live()) {
    pause = unreliable().responder.run();
    if (unreliable().requester) pause = std::max(pause, unreliable().requester->run());
  }

  if (!is_live()) stop();
  if (qp().state() == IBV_QPS_SQD && !has_request_under_way()) qp().on_send_queue_drained();
  if (qp().state() >= IBV_QPS_SQE) flush();
  return is_live() ? pause : Pause::idle;
}

void Tasks::flush() {
  qp().flush();
  Witness* witness = connection_.world.witness;
  if (witness && qp().has_lost_a_cq() && !std::exchange(is_cq_loss_told_, true))
    witness->on_lost_cq(qp());
}

bool Tasks::has_request_under_way() {
  if (reliable()) return reliable()->has_request_under_way();
  const auto& requester = unreliable().requester;
  return requester && requester->is_under_way();
}

void Tasks::stop() { reliable() ? reliable()->stop() : unreliable().responder.stop(); }

bool Tasks::awaits_flush() {
  if (!reliable()) return false;
  return is_live() ? qp().has_acknowledged_receives() || reliable()->awaits_flush()
                   : qp().holds_receives();
}

void Tasks::on_flushed() {
  qp().release_acknowledged_receives();
  reliable()->on_flushed();
  if (is_live()) [[likely]]
    return;
  qp().release_all_receives();
  flush();
}

Time Tasks::deadline() { return is_live() && reliable() ? reliable()->deadline() : never; }

void Tasks::report_psns(ibv_qp_attr& attr) const {
  if (const auto* tasks = std::get_if<ReliableTasks>(&tasks_)) return tasks->report_psns(attr);
  const auto& [responder, requester] = *std::get_if<UnreliableTasks>(&tasks_);
  if (connection_.path) attr.rq_psn = responder.expected_psn().value();
  if (requester) attr.sq_psn = requester->next_psn().value();
}

}  // namespace verbena
