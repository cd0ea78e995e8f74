// The Checker's rules for work requests. Those for objects are in checker.cpp.

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.hpp"
#include "base/newer_verbs.hpp"
#include "check/checker.hpp"

namespace verbena::check {
namespace {

bool uses_a_remote_key(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
         opcode == IBV_WR_RDMA_READ;
}

bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

template <class WorkRequest>
std::span<const ibv_sge> buffers_of(const WorkRequest& request) {
  const bool is_ok = request.sg_list && request.num_sge > 0 &&
                     request.num_sge <= static_cast<int>(highest_limits.max_sge);
  return is_ok ? std::span<const ibv_sge>(request.sg_list, request.num_sge)
               : std::span<const ibv_sge>{};
}

}  // namespace

template <class Visit>
void Checker::for_each_request(Visit visit) {
  for (auto& [queue, queues] : queues_)
    for (std::deque<Request>* requests : {&queues.sends, &queues.receives})
      for (Request& request : *requests)
        if (!queues.has_failed && !request.is_reported) visit(queue, request);
}

// Reports the first outstanding request for which `is_meant` is true. All the matching requests are
// marked as reported.
void Checker::report_requests(const char* rule, const std::function<std::string()>& complaint,
                              const std::function<bool(const Request&)>& is_meant) {
  std::scoped_lock lock{mutex_};
  bool is_said = false;
  for_each_request([&](const void* queue, Request& request) {
    if (!is_meant(request)) return;
    request.is_reported = true;
    if (!std::exchange(is_said, true)) report(rule, complaint(), history_of(queue, request));
  });
}

void Checker::before_deregistration(const ibv_mr& mr, std::string_view verb) {
  report_requests(
      "mr-in-use",
      [&] {
        return fmt::format("ibv_{} is given {}, which a posted request still uses", verb,
                           name_of(&mr));
      },
      [&](const Request& request) { return std::ranges::count(request.lkeys, mr.lkey) != 0; });
}

Request Checker::describe(const void* queue, std::uint64_t wr_id,
                          std::span<const ibv_sge> buffers) {
  Request request{.wr_id = wr_id, .posted = StackTrace::here()};
  for (const ibv_sge& buffer : buffers) {
    if (buffer.length == 0) continue;
    const Record* mr = objects_.find_key(buffer.lkey);
    const bool is_known = mr && mr->key == buffer.lkey;
    if (is_known && !mr->is_destroyed()) {
      request.lkeys.push_back(buffer.lkey);
      if (mr->has_plain_memory) request.plain_buffers.push_back(buffer);
      continue;
    }
    report("stale-lkey",
           fmt::format("request {} on {} has lkey {:#x}, {}", wr_id, name_of(queue), buffer.lkey,
                       is_known ? "whose MR has been deregistered" : "which names no MR"),
           is_known ? mr->history() : "");
    request.is_reported = true;
  }
  if (request.is_mapped()) return request;
  report("unmapped-memory", "a request is posted with memory that is no longer mapped",
         history_of(queue, request));
  request.is_reported = true;
  return request;
}

void Checker::before_post(const ibv_qp& qp, const List<ibv_send_wr>& list) {
  std::scoped_lock lock{mutex_};
  Queues& queues = queues_[&qp];
  for (const ibv_send_wr* wr : list.requests) {
    const bool is_local = wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV;
    const bool is_flush = wr->opcode == newer::wr_flush;
    const bool is_copied = is_local || is_flush || (wr->send_flags & IBV_SEND_INLINE) ||
                           wr->opcode == IBV_WR_ATOMIC_WRITE;
    Request request =
        describe(&qp, wr->wr_id, is_copied ? std::span<const ibv_sge>{} : buffers_of(*wr));
    request.source = wr;
    if (wr->opcode == IBV_WR_BIND_MW) on_bind(wr->bind_mw.mw, wr->bind_mw.bind_info.mr);
    request.is_signaled = queues.signals(*wr);
    if (uses_a_remote_key(wr->opcode)) request.rkey = wr->wr.rdma.rkey;
    if (is_atomic(wr->opcode) || is_flush) request.rkey = wr->wr.atomic.rkey;
    // The engine watches the buffers of unsignaled requests, and calls `on_changed_buffer`. A
    // fenced request may send what a READ before it has yet to fetch.
    if (request.is_signaled && !(wr->send_flags & IBV_SEND_FENCE) &&
        wr->opcode != IBV_WR_RDMA_READ && !is_atomic(wr->opcode))
      request.checksum = request.checksum_now();
    queues.sends.push_back(std::move(request));
  }
}

void Checker::before_post(const void* queue, const List<ibv_recv_wr>& list) {
  std::scoped_lock lock{mutex_};
  for (const ibv_recv_wr* wr : list.requests)
    queues_[queue].receives.emplace_back(describe(queue, wr->wr_id, buffers_of(*wr))).source = wr;
}

// An adapter frees a slot of the send queue only when the program polls the completion of that
// request or of a later one. Our slots are free as soon as the ACK has come.
void Checker::after_post(const ibv_qp& qp, const List<ibv_send_wr>& list,
                         const ibv_send_wr* refused) {
  std::scoped_lock lock{mutex_};
  if (refused) after_refusal(&qp, refused);
  Queues& queues = queues_[&qp];
  bool is_stuck = false;
  for (const ibv_send_wr* wr : list.requests) {
    if (wr == refused) break;
    is_stuck = is_stuck || queues.unsignaled_in_a_row >= queues.send_depth;
    queues.unsignaled_in_a_row = queues.signals(*wr) ? 0 : queues.unsignaled_in_a_row + 1;
  }
  if (list.is_circular) queues.unsignaled_in_a_row = 0;  // It is not known how many were posted.
  if (queues.has_failed || queues.send_depth == 0 || refused == list.requests.front()) return;

  if (is_stuck && !std::exchange(queues.is_reported_as_stuck, true))
    report(
        "send-queue-full",
        fmt::format("{} is full of unsignaled requests, so an adapter would refuse this post and "
                    "all later ones with ENOMEM; signal at least one request in {}, and poll its "
                    "completion",
                    name_of(&qp), queues.send_depth),
        history_of(&qp));
  // This is only a warning, since the program may be one that polls when a post is refused.
  if (queues.sends.size() > queues.send_depth && !queues.is_reported_as_stuck &&
      !std::exchange(queues.is_reported_as_full, true))
    warn("send-queue-full",
         fmt::format("{} has more than {} requests for which no completion has been polled, so an "
                     "adapter would refuse this post with ENOMEM; poll first",
                     name_of(&qp), queues.send_depth),
         found_here() + history_of(&qp));
  // These have finished, or the engine would have had no room for the later ones.
  while (queues.sends.size() > 2 * std::size_t{queues.send_depth} &&
         !queues.sends.front().is_signaled)
    queues.sends.pop_front();
}

void Checker::after_refusal(const void* queue, const void* first_refused) {
  std::scoped_lock lock{mutex_};
  for (std::deque<Request>* requests : {&queues_[queue].sends, &queues_[queue].receives}) {
    const auto found =
        std::ranges::find(requests->rbegin(), requests->rend(), first_refused, &Request::source);
    if (found != requests->rend()) requests->erase(std::prev(found.base()), requests->end());
  }
}

void Checker::on_completion(const ibv_wc& completion) {
  std::scoped_lock lock{mutex_};
  const auto qp = qps_.find(completion.qp_num);
  if (qp == qps_.end()) return;
  Queues& own = queues_[qp->second];
  const bool is_receive = (completion.opcode & IBV_WC_RECV) != 0;
  const auto retire_from = [&](const void* queue, Queues& queues) {
    const auto request = retire(is_receive ? queues.receives : queues.sends, completion);
    if (request && !request->is_reported) judge(queue, *request, completion);
    return request.has_value();
  };

  if (completion.status != IBV_WC_SUCCESS) own.has_failed = true;
  if (retire_from(qp->second, own) || !is_receive) return;
  if (own.srq) return void(retire_from(own.srq, queues_[own.srq]));
  for (auto& [queue, queues] : queues_)  // With XRC the sender chooses the SRQ, so search all SRQs.
    if (queues.qpn == 0 && retire_from(queue, queues)) return;
}

void Checker::judge(const void* queue, const Request& request, const ibv_wc& completion) {
  if (completion.status == IBV_WC_WR_FLUSH_ERR) return;
  const bool has_failed = completion.status != IBV_WC_SUCCESS;
  const Record* target = request.rkey ? objects_.find_key(*request.rkey) : nullptr;
  if (!request.is_mapped())
    report("unmapped-memory", "a request's memory was unmapped before its completion was polled",
           history_of(queue, request));
  else if (completion.status == IBV_WC_REM_ACCESS_ERR && request.rkey &&
           !(target && target->is_destroyed()))
    report(
        "refused-rkey",
        fmt::format("the peer has refused rkey {:#x}: it is stale, or lacks the range or the right",
                    *request.rkey),
        history_of(queue, request));
  else if (!has_failed && request.checksum && request.checksum != request.checksum_now())
    report("send-buffer-changed", "a send buffer was changed before its completion was polled",
           history_of(queue, request));
}

void Checker::on_changed_buffer(std::uint32_t qpn, std::uint64_t wr_id) {
  std::scoped_lock lock{mutex_};
  const auto qp = qps_.find(qpn);
  if (qp == qps_.end()) return;
  std::deque<Request>& sends = queues_[qp->second].sends;
  const auto found = std::ranges::find_if(sends.rbegin(), sends.rend(), [&](const Request& one) {
    return one.wr_id == wr_id && !one.is_signaled;
  });
  if (found != sends.rend() && !std::exchange(found->is_reported, true))
    report("send-buffer-changed",
           "the buffer of an unsignaled request was changed before the peer had acknowledged it",
           history_of(qp->second, *found));
}

void Checker::on_release(std::string_view call, Range range) {
  const auto overlaps = [&](const ibv_sge& buffer) {
    return buffer.addr < range.start + range.length && range.start < buffer.addr + buffer.length;
  };
  report_requests(
      "unmapped-memory",
      [&] { return fmt::format("{} is given memory that a posted request still uses", call); },
      [&](const Request& request) { return std::ranges::any_of(request.plain_buffers, overlaps); });
}

std::string Checker::history_of(const void* queue, const Request& request) const {
  std::string text = fmt::format("  request {} was posted to {} in\n{}", request.wr_id,
                                 name_of(queue), request.posted.to_string());
  for (const std::uint32_t lkey : request.lkeys)
    if (const Record* mr = objects_.find_key(lkey)) text += mr->history();
  return text;
}

}  // namespace verbena::check
