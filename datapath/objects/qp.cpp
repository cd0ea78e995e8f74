#include "objects/qp.hpp"

namespace verbena {
namespace {

ReceiveQueue make_receive_queue(bool borrows, const ibv_qp_cap& cap, const Limits& limits,
                                const Pd* pd) {
  const QueueSize one_of_any_srq{1, limits.max_srq_sge};
  if (borrows) return {one_of_any_srq, one_of_any_srq, Pd::memory_of(pd)};
  return {
      {cap.max_recv_wr, cap.max_recv_sge}, {limits.max_qp_wr, limits.max_sge}, Pd::memory_of(pd)};
}

QueueSize send_queue_size(ibv_qp_type type, const ibv_qp_cap& cap) {
  if (type == IBV_QPT_XRC_RECV) return {};
  return {cap.max_send_wr, cap.max_send_sge, cap.max_inline_data};
}

}  // namespace

Qp::Qp(Number number, Attributes attributes, const Limits& limits)
    : number_{std::move(number)},
      type_{attributes.type},
      service_{service_of(type_)},
      lane_{attributes.lane()},
      pd_{std::move(attributes.pd)},
      send_cq_{std::move(attributes.send_cq)},
      recv_cq_{std::move(attributes.recv_cq)},
      srq_{std::move(attributes.srq)},
      protection_{pd_ ? pd_->protection() : Protection{}},
      domain_{attributes.creator.xrcd ? attributes.creator.xrcd->domain.get() : nullptr},
      signal_all_{attributes.signal_all},
      sq_{service_, send_queue_size(type_, attributes.cap), limits, pd_.get()},
      rq_{make_receive_queue(srq_ || !recv_cq_, attributes.cap, limits, pd_.get())} {
  require(!srq_ || !srq_->domain(), "an XRC SRQ is not attached to QPs");
  open(std::move(attributes.creator));
  for (Cq* cq : {send_cq_.get(), recv_cq_.get()})
    if (cq) cq->add_feeding_lane(lane_);
}

ibv_qp_cap Qp::cap() const {
  if (type_ == IBV_QPT_XRC_RECV) return {};
  const bool has_own_receives = recv_cq_ && !srq_;
  return {.max_send_wr = sq_.capacity(),
          .max_recv_wr = has_own_receives ? rq_.capacity() : 0,
          .max_send_sge = sq_.max_sge(),
          .max_recv_sge = has_own_receives ? rq_.max_sge() : 0,
          .max_inline_data = sq_.max_inline()};
}

void Qp::apply(const ibv_qp_attr& attr) {
  attr_ = attr;
  if (state() != IBV_QPS_RESET) return;
  sq_.clear();
  select_xrc_srq({});
  last_wqe_reached_ = false;
  // After a reset, the program must not poll any completion from the old connection.
  for (Cq* cq : {send_cq_.get(), recv_cq_.get()})
    if (cq) cq->purge(number());
}

// RTS and all later states accept send requests: RTS sends them, SQD keeps them queued, and SQE and
// ERR flush them.
int Qp::post(ibv_send_wr* list, ibv_send_wr*& refused, Posting posting) {
  const bool takes_them = send_cq_ && state() >= IBV_QPS_RTS;
  const auto start = sq_.tail();
  const int error = post_each(list, refused, [&](const ibv_send_wr& one) {
    return takes_them ? sq_.post(one, posting)
                      : sq_.refuse("the QP cannot send; take it to RTS first");
  });
  if (error != 0 && posting == Posting::batch) sq_.truncate(start);
  if (state() >= IBV_QPS_SQE) flush();
  return error;
}

int Qp::post(ibv_recv_wr* list, ibv_recv_wr*& refused) {
  const bool takes_them = recv_cq_ && !srq_ && state() != IBV_QPS_RESET;
  const int error = post_each(list, refused, [&](const ibv_recv_wr& one) {
    return takes_them
               ? rq_.post(one)
               : rq_.refuse("the QP takes no receives; take it to INIT first, or post to its SRQ");
  });
  if (state() == IBV_QPS_ERR) flush();
  return error;
}

void Qp::select_xrc_srq(Ref<Srq> srq) {
  rq_.clear();
  xrc_srq_ = std::move(srq);
  accessor_ = make_accessor();
}

void Qp::evict(const Srq& srq) {
  if (std::ranges::count(held_, &srq, &HeldReceive::xrc_srq) != 0) release_all_receives();
  if (xrc_srq_.get() == &srq) select_xrc_srq({});
}

void Qp::complete_send(ibv_wc_status status) {
  const SendWqe& wqe = sq_.front();
  const bool is_reported = wqe.signaled || signal_all_ || status != IBV_WC_SUCCESS;
  const auto fill = [&](ibv_wc& completion) {
    completion.wr_id = wqe.wr_id;
    completion.status = status;
    completion.opcode = wqe.completes_as;
    completion.byte_len = wqe.length;
    completion.qp_num = static_cast<std::uint32_t>(number());
  };
  if (is_reported && !send_cq_->push(fill, false)) on_cq_overrun();
  sq_.pop();
}

void Qp::complete_receive(ibv_wc_status status) {
  const auto describe = [&](ibv_wc& completion) { completion.status = status; };
  push_receive(take_receive(describe), false, xrc_srq_.get());
}

bool Qp::grow_held() try {
  held_.reserve(std::max<std::size_t>(2 * held_.size(), 4));
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void Qp::release_acknowledged_receives() {
  const std::span released = std::span{held_}.first(std::exchange(acknowledged_, 0));
  for (const HeldReceive& held : released)
    push_receive([&](ibv_wc& out) { out = held.completion; }, held.solicited, held.xrc_srq);
  held_.erase(held_.begin(), held_.begin() + std::ssize(released));
}

void Qp::release_all_receives() {
  on_receives_acknowledged();
  release_acknowledged_receives();
}

void Qp::on_receive_cq_overrun(Srq* xrc_srq) {
  if (xrc_srq) xrc_srq->fail();
  on_cq_overrun();
}

void Qp::fail_send(TransportError error) {
  const Reaction& row = reaction(service_, error);
  enter(row);
  if (row.status) complete_send(*row.status);
}

void Qp::fail_receive(TransportError error, bool uses_a_receive) {
  const Reaction& row = reaction(service_, error);
  enter(row);
  if (row.status && uses_a_receive && !rq_.empty())
    complete_receive(*row.status);
  else if (row.event)
    raise(*row.event);
}

void Qp::on_cq_overrun() {
  if (state() != IBV_QPS_ERR) fail_receive(TransportError::cq_overrun, false);
}

void Qp::enter(const Reaction& reaction) {
  if (!reaction.state) return;
  attr_.qp_state = attr_.cur_qp_state = *reaction.state;
  attr_.sq_draining = 0;
}

void Qp::flush() {
  while (state() >= IBV_QPS_SQE && !sq_.empty()) complete_send(IBV_WC_WR_FLUSH_ERR);
  if (state() != IBV_QPS_ERR || holds_receives()) return;
  while (!rq_.empty()) complete_receive(IBV_WC_WR_FLUSH_ERR);
  if (srq_ && !std::exchange(last_wqe_reached_, true)) raise(IBV_EVENT_QP_LAST_WQE_REACHED);
}

void Qp::on_send_queue_drained() {
  if (std::exchange(attr_.sq_draining, 0) && attr_.en_sqd_async_notify) raise(IBV_EVENT_SQ_DRAINED);
}

void Qp::raise(ibv_event_type event) const {
  for (const Opener& opener : openers_) opener.async.raise(event);
}

bool Qp::close(std::uint64_t element) {
  if (openers_.size() == 1) return false;
  openers_.erase(
      std::ranges::find(openers_, element, [](const Opener& one) { return one.async.element; }));
  return true;
}

}  // namespace verbena
