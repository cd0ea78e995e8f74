#include "objects/qp.hpp"

#include "base/error.hpp"
#include "objects/limits.hpp"

namespace verbena {
namespace {

std::uint32_t at_most(std::uint32_t limit, std::uint32_t value) {
  require(value <= limit, "a QP capability is past the device's limit");
  return value;
}

ibv_wc_opcode completion_opcode(wire::Operation operation) {
  switch (operation) {
    case wire::Operation::write: return IBV_WC_RDMA_WRITE;
    case wire::Operation::read: return IBV_WC_RDMA_READ;
    case wire::Operation::compare_swap: return IBV_WC_COMP_SWAP;
    case wire::Operation::fetch_add: return IBV_WC_FETCH_ADD;
    default: return IBV_WC_SEND;
  }
}

template <class Queue, class Request>
int post_list(Queue& queue, bool state_allows, Request* list, Request*& refused) {
  for (Request* request = list; request; request = request->next) {
    if (const int error = state_allows ? queue.post(*request) : EINVAL) {
      refused = request;
      return error;
    }
  }
  return 0;
}

}  // namespace

Qp::Qp(Number number, Attributes attributes)
    : number_{std::move(number)},
      pd_{std::move(attributes.pd)},
      send_cq_{std::move(attributes.send_cq)},
      recv_cq_{std::move(attributes.recv_cq)},
      lane_{send_cq_->home_lane()},
      signal_all_{attributes.signal_all},
      async_{std::move(attributes.async)},
      sq_{at_most(limits::max_qp_wr, attributes.cap.max_send_wr),
          at_most(limits::max_sge, attributes.cap.max_send_sge),
          at_most(limits::max_inline_data, attributes.cap.max_inline_data)},
      rq_{at_most(limits::max_qp_wr, attributes.cap.max_recv_wr),
          at_most(limits::max_sge, attributes.cap.max_recv_sge)} {
  send_cq_->add_feeding_lane(lane_);
  recv_cq_->add_feeding_lane(lane_);
}

ibv_qp_cap Qp::cap() const {
  return {.max_send_wr = sq_.capacity(),
          .max_recv_wr = rq_.capacity(),
          .max_send_sge = sq_.max_sge(),
          .max_recv_sge = rq_.max_sge(),
          .max_inline_data = sq_.max_inline()};
}

void Qp::apply(const ibv_qp_attr& attr) {
  attr_ = attr;
  if (state() != IBV_QPS_RESET) return;
  sq_.clear();
  rq_.clear();
  purge_completions();
}

void Qp::purge_completions() {
  send_cq_->purge(number());
  recv_cq_->purge(number());
}

// In the error state both queues accept requests, only to flush them.
int Qp::post(ibv_send_wr* list, ibv_send_wr*& refused, bool all_or_none) {
  const auto start = sq_.tail();
  const int error = post_list(sq_, state() == IBV_QPS_RTS || state() == IBV_QPS_ERR, list, refused);
  if (error != 0 && all_or_none) sq_.truncate(start);
  if (state() == IBV_QPS_ERR) flush();
  return error;
}

int Qp::post(ibv_recv_wr* list, ibv_recv_wr*& refused) {
  const int error = post_list(rq_, state() != IBV_QPS_RESET, list, refused);
  if (state() == IBV_QPS_ERR) flush();
  return error;
}

void Qp::complete_send(ibv_wc_status status) {
  const SendWqe& wqe = sq_.front();
  if (wqe.signaled || signal_all_ || status != IBV_WC_SUCCESS)
    push(*send_cq_,
         {.wr_id = wqe.wr_id,
          .status = status,
          .opcode = completion_opcode(wqe.operation),
          .byte_len = wqe.length,
          .qp_num = static_cast<std::uint32_t>(number())},
         false);
  sq_.pop();
}

void Qp::complete_receive(ibv_wc completion, bool solicited) {
  completion.wr_id = rq_.front().wr_id;
  completion.qp_num = static_cast<std::uint32_t>(number());
  completion.src_qp = attr_.dest_qp_num;
  push(*recv_cq_, completion, solicited);
  rq_.pop();
}

void Qp::flush() {
  while (!sq_.empty()) complete_send(IBV_WC_WR_FLUSH_ERR);
  while (!rq_.empty()) complete_receive({.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV});
}

void Qp::push(Cq& cq, const ibv_wc& completion, bool solicited) {
  if (cq.push(completion, solicited) || state() == IBV_QPS_ERR) return;
  enter_error();
  raise(IBV_EVENT_QP_FATAL);
}

}  // namespace verbena
