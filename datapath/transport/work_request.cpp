#include "transport/work_request.hpp"

namespace verbena {
namespace {

// A Q_Key with its top bit set is privileged. If a request gives one, the QP's own is sent instead.
wire::Qkey qkey_to_send(const Qp& qp, wire::Qkey wanted) {
  return static_cast<std::uint32_t>(wanted) >> 31 ? wire::Qkey{qp.attr().qkey} : wanted;
}

}  // namespace

bool find_data(Qp& qp, SendQueue::Index index, ScatterList& data) {
  SendQueue& sq = qp.sq();
  if (!sq[index].is_inline) return data.add_local(qp.accessor().protection, sq.sges(index), 0);
  data.add({sq.inline_data(index)});
  return true;
}

Message message_of(const QpTasks& tasks, const SendWqe& wqe) {
  Message message;  // With braces, GCC would first clear all of it.
  message.operation = wqe.operation;
  message.extra = wqe.extra;
  message.length = wqe.length;
  wire::Headers& headers = message.headers;
  headers.bth.destination = wire::Qpn{tasks.qp.attr().dest_qp_num};
  headers.bth.psn = wqe.first_psn;
  headers.srq = wqe.srq;
  headers.immediate = wire::Immediate{wqe.extra_value};
  headers.invalidate = wire::Key{wqe.extra_value};
  const bool uses_a_receive =
      wqe.operation == wire::Operation::send || wqe.extra == wire::Extra::immediate;
  headers.bth.solicited = wqe.solicited && uses_a_receive;
  if (const auto* datagram = std::get_if<DatagramTarget>(&wqe.target)) {
    headers.bth.destination = datagram->qpn;
    headers.deth = {qkey_to_send(tasks.qp, datagram->qkey), tasks.qp.number(),
                    datagram->destination.addressing};
  } else {
    headers.reth = {wqe.remote().address, wqe.remote().rkey, wqe.length};
  }
  return message;
}

void run_local(QpTasks& tasks, const SendWqe& wqe) {
  KeyCache& keys = tasks.context.keys;
  const Accessor accessor = tasks.qp.accessor();
  const auto* bind = std::get_if<Mw::Bind>(&wqe.target);
  if (bind ? keys.bind(accessor, *bind) : keys.invalidate(accessor, wire::Key{wqe.extra_value}))
    tasks.complete_send();
  else
    tasks.fail_send(TransportError::bad_window_request);
}

}  // namespace verbena
