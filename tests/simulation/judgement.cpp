// The checks of the simulated program at one end of a connection. Its actions are in end.cpp.

#include "simulation/end.hpp"

namespace verbena::simulation {

void End::judge_send(const ibv_wc& completion, Time now) {
  const std::size_t index = completion.wr_id;
  const ibv_wc_status status = completion.status;
  expect(index >= completed_ && index < posted_, "request {} completes twice, or out of order",
         index);
  expect(!first_error_ || (status == IBV_WC_WR_FLUSH_ERR && index == completed_),
         "request {} is not the next to be flushed", index);
  for (std::size_t skipped = completed_; skipped < index; ++skipped)
    expect(!(plan_[skipped].flags & IBV_SEND_SIGNALED), "request {} has no completion", skipped);
  completed_ = index + 1;
  if (first_error_) return;

  if (status != IBV_WC_SUCCESS) {
    expect(has_cause_for(status, now), "request {} fails with status {} for no reason", index,
           static_cast<int>(status));
    const bool was_consumed =
        peer_->has_killed_its_host_ && index <= peer_->awaited_[peer_->receives_filled_ - 1];
    expect(!was_consumed || status != IBV_WC_RETRY_EXC_ERR || network_.has_done_harm(),
           "request {} times out, although the peer had consumed it before it died", index);
    first_error_ = status;
  }
  for (; successes_ < (first_error_ ? index : completed_); ++successes_)
    expect(holds(memory_, plan_[successes_].local, plan_[successes_].fetched),
           "request {} has fetched the wrong bytes", successes_);
}

bool End::has_cause_for(ibv_wc_status status, Time now) const {
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR: {
      const wire::TimeCode timeout{std::max(terms_.timeout, local_ca_ack_delay)};
      const Time last_loss_shows = network_.calm_at() + cm::duration_of(timeout) + 1ms;
      const bool cannot_resend = is_gone(source) || is_gone(results);
      return !peer_->is_in(IBV_QPS_RTS) ||
             (network_.has_done_harm() && (now <= last_loss_shows || cannot_resend));
    }
    case IBV_WC_RNR_RETRY_EXC_ERR: return terms_.rnr_retry_count != 7 && peer_->receive_lag_ != 0ns;
    case IBV_WC_LOC_PROT_ERR: return is_gone(source) || is_gone(results);
    case IBV_WC_REM_ACCESS_ERR: return peer_->is_gone(exposed);
    case IBV_WC_REM_OP_ERR: return peer_->is_gone(receives);
    case IBV_WC_WR_FLUSH_ERR: return has_stopped_qp_ || is_gone(exposed) || is_gone(receives);
    default: return false;
  }
}

void End::judge_receive(const ibv_wc& completion) {
  const std::size_t index = receives_completed_++;
  expect(completion.wr_id == ~index, "receive {} is not the next to complete", index);
  if (completion.status != IBV_WC_SUCCESS) {
    const bool has_cause = completion.status == IBV_WC_WR_FLUSH_ERR ||
                           (completion.status == IBV_WC_LOC_PROT_ERR && is_gone(receives)) ||
                           (completion.status == IBV_WC_LOC_ACCESS_ERR && is_gone(exposed));
    expect(has_cause && is_in(IBV_QPS_ERR), "receive {} fails with status {} for no reason", index,
           static_cast<int>(completion.status));
    return;
  }

  const Operation& operation = peer_->plan_[awaited_[index]];
  expect(receives_filled_++ == index, "receive {} succeeds after one has failed", index);
  expect(completion.byte_len == operation.length &&
             (completion.wc_flags == IBV_WC_WITH_IMM) == operation.has_immediate() &&
             (!operation.has_immediate() || completion.imm_data == awaited_[index]) &&
             (!operation.is_send() || holds(memory_, operation.remote, operation.stored)),
         "receive {} does not hold request {}", index, awaited_[index]);
}

void End::expect_work_finished() const {
  if (!qp_) return;
  expect(was_established_ || network_.has_done_harm() || has_stopped_qp_ || peer_->has_stopped_qp_,
         "the connection never came up");
  expect(!was_established_ || completed_ == plan_.size(), "request {} hangs", completed_);
  expect(!is_in(IBV_QPS_ERR) || receives_completed_ == awaited_.size(), "a receive is not flushed");
}

void End::expect_to_have_heard() const {
  expect(!was_established_ || has_abandoned_ || has_heard_of_the_end_,
         "it was not told of the disconnect");
}

void End::expect_memory_as_modelled() const {
  expect(memory_ == left_at_destruction_, "memory has changed since the QP was destroyed");
  for (const Area area : {source, exposed, results, receives})
    expect(holds(memory_, start_of(area), left_at_deregistration_.at(area)),
           "area {} has changed since it was deregistered", static_cast<int>(area));

  // The completions at both ends give a lower bound on how many of the peer's requests have run.
  const std::span theirs = std::span{peer_->plan_}.first(peer_->posted_);
  expect(receives_filled_ == awaited_.size() || awaited_[receives_filled_] >= peer_->successes_ ||
             host_.is_dead,
         "a request has succeeded without its receive");
  const std::size_t least =
      std::max(peer_->successes_, receives_filled_ == 0 ? 0 : awaited_[receives_filled_ - 1] + 1);
  expect(is_explained(memory_, initial_, theirs, least, bytes_of(terms_.mtu)),
         "the exposed area is not as the peer's first {} or more requests would leave it", least);

  // Outside the exposed area, each byte is written at most once, and most are never written.
  Image whole = initial_;
  std::copy_n(&memory_[start_of(exposed)], area_size, &whole[start_of(exposed)]);
  for (const Operation& one : std::span{plan_}.first(posted_))
    std::ranges::copy(one.fetched, &whole[one.local]);
  for (const Operation& one : theirs)
    if (one.is_send()) std::ranges::copy(one.stored, &whole[one.remote]);
  if (memory_ == whole) return;
  for (std::uint32_t at = 0; at < memory_size; ++at)
    if (memory_[at] != whole[at] && memory_[at] != initial_[at])
      expect(false, "byte {} is wrong", at);
}

}  // namespace verbena::simulation
