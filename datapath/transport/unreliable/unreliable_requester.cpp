#include "transport/unreliable/unreliable_requester.hpp"

#include "transport/work_request.hpp"

namespace verbena {

Pause UnreliableRequester::run() {
  Qp& qp = connection_.qp;
  for (std::uint32_t turn = 0; may_send();) {
    if (turn >= turn_length) return Pause::yielded;
    SendWqe& wqe = qp.sq().front();
    const auto [packets, fault] = advance(wqe);
    if (fault != Fault::none) {
      sent_ = 0;
      connection_.fail_send(fault);
      break;
    }
    if (packets == 0 && !wqe.is_local()) return Pause::blocked;

    turn += packets;
    next_psn_ += packets;
    sent_ += packets;
    if (sent_ == wqe.packets) {
      sent_ = 0;
      qp.complete_send();
    }
  }
  return Pause::idle;
}

bool UnreliableRequester::may_send() const {
  Qp& qp = connection_.qp;
  return !qp.sq().empty() &&
         (qp.state() == IBV_QPS_RTS || (qp.state() == IBV_QPS_SQD && is_under_way()));
}

Progress UnreliableRequester::advance(SendWqe& wqe) {
  if (wqe.is_local())
    return {.fault = run_local(connection_, wqe) ? Fault::none : Fault::bad_window_request};
  if (!is_under_way()) {
    wqe.first_psn = next_psn_;
    wqe.packets = packet_count(wqe.length, connection_.mtu());
  }
  const auto* datagram = std::get_if<DatagramTarget>(&wqe.target);
  return datagram ? send_datagram(wqe, *datagram) : send_to(*connection_.path, wqe);
}

Progress UnreliableRequester::send_to(wire::Path& path, const SendWqe& wqe) {
  Qp& qp = connection_.qp;
  ScatterList data{connection_.world};
  if (!find_data(qp, qp.sq().head(), data)) return {.fault = Fault::bad_send_buffer};
  Message message = message_of(connection_, wqe);
  return send_burst(connection_, path, message, data, sent_, wqe.packets - sent_);
}

Progress UnreliableRequester::send_datagram(const SendWqe& wqe, const DatagramTarget& target) {
  if (wqe.packets > 1) return {.fault = Fault::datagram_too_long};
  const auto paths = connection_.world.router.paths_to(target, connection_.world);
  if (paths.size() == 1) return send_to(*paths.front(), wqe);

  // Keys are checked even if the datagram has nowhere to go.
  if (ScatterList data{connection_.world};
      !find_data(connection_.qp, connection_.qp.sq().head(), data))
    return {.fault = Fault::bad_send_buffer};
  // A member whose path is full misses its copy, since it must not hold up the others.
  for (wire::Path* path : paths) {
    const Progress copy = send_to(*path, wqe);
    if (copy.fault != Fault::none) return copy;
    if (copy.packets == 0) connection_.count(&Count::abandoned_pkts);
  }
  return {1};
}

}  // namespace verbena
