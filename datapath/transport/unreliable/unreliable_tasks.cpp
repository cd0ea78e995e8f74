#include "transport/unreliable/unreliable_tasks.hpp"

#include <algorithm>

#include "transport/unreliable/lossy_path.hpp"

namespace verbena {
namespace {

std::unique_ptr<wire::Path> made_lossy(std::unique_ptr<wire::Path> path, TaskContext& context) {
  return path ? std::make_unique<LossyPath>(std::move(path), context) : nullptr;
}

}  // namespace

UnreliableTasks::UnreliableTasks(Ref<Qp> reference, const ibv_qp_attr& attr,
                                 TaskContext& lane_context, std::unique_ptr<wire::Path> first_path)
    : QpTasks{std::move(reference), lane_context, made_lossy(std::move(first_path), lane_context)},
      responder_{*this, attr} {}

void UnreliableTasks::modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> new_path) {
  if (new_path) path = made_lossy(std::move(new_path), context);
  qp.apply(attr);
  if (attr.qp_state == IBV_QPS_RTS && !requester_) requester_.emplace(*this);
}

TaskResult UnreliableTasks::run() {
  if (!is_live()) return end_turn(TaskResult::idle);
  const TaskResult responding = responder_.run();
  return end_turn(requester_ ? std::max(responding, requester_->run()) : responding);
}

void UnreliableTasks::report_psns(ibv_qp_attr& attr) const {
  if (path) attr.rq_psn = responder_.expected_psn().value();
  if (requester_) attr.sq_psn = requester_->next_psn().value();
}

}  // namespace verbena
