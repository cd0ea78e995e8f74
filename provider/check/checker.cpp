#include "check/checker.hpp"

#include <unistd.h>

#include <algorithm>

#include "os/log.hpp"
#include "process/process.hpp"

namespace verbena::check {
namespace {

constexpr std::size_t most_listed = 10;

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

std::string histories(const std::vector<Record*>& records) {
  std::string text;
  for (const Record* record : std::span{records}.first(std::min(records.size(), most_listed)))
    text += record->history();
  if (records.size() > most_listed)
    text += fmt::format("  and {} more\n", records.size() - most_listed);
  return text;
}

void write_out(std::string text) {
  text.pop_back();  // os::log adds the final newline itself.
  os::log(text);
}

}  // namespace

Checker& Checker::get() {
  static std::atomic<Checker*> latest{nullptr};
  Checker* checker = latest;
  if (checker && checker->generation_ == provider::Process::generation()) return *checker;
  std::unique_ptr<Checker> made{new Checker};
  return latest.compare_exchange_strong(checker, made.get()) ? *made.release() : *checker;
}

Checker::Checker()
    : generation_{provider::Process::generation()},
      is_fatal_{provider::Process::get().config().checking == Checking::fatal} {}

void Checker::on_create(Record record) {
  record.created = StackTrace::here();
  std::scoped_lock lock{mutex_};
  objects_.add(std::move(record));
}

void Checker::on_create_qp(const ibv_qp& qp, bool signals_all) {
  std::scoped_lock lock{mutex_};
  queues_[&qp] = {.qpn = qp.qp_num, .srq = qp.srq, .signals_all = signals_all};
  qps_[qp.qp_num] = &qp;
}

void Checker::on_modify_qp(const ibv_qp& qp, ibv_qp_state state) {
  std::scoped_lock lock{mutex_};
  Queues& queues = queues_[&qp];
  queues.has_failed = state == IBV_QPS_ERR;
  if (state != IBV_QPS_RESET) return;
  queues.sends.clear();
  queues.receives.clear();
}

void Checker::on_bind(const ibv_mw* window, const ibv_mr* mr) {
  std::scoped_lock lock{mutex_};
  if (Record* record = objects_.find(window)) record->parents = {window->pd, mr};
}

bool Checker::is_usable(const void* object, std::string_view verb, bool destroys) {
  std::scoped_lock lock{mutex_};
  const Record* record = objects_.find(object);
  if (!record || !record->is_destroyed()) return true;
  report(destroys ? "double-destroy" : "use-after-destroy",
         fmt::format("ibv_{} is given {}, which has been destroyed", verb, record->name),
         record->history());
  return false;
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

void Checker::after_destroy(const void* object, std::string_view verb, int error) {
  std::scoped_lock lock{mutex_};
  Record* record = objects_.find(object);
  if (!record) return;
  if (error == 0) {
    objects_.mark_destroyed(*record, StackTrace::here());
    if (const auto queues = queues_.extract(object)) qps_.erase(queues.mapped().qpn);
  } else if (error == EBUSY) {
    std::vector<Record*> dependents = objects_.alive();
    std::erase_if(dependents,
                  [&](const Record* one) { return std::ranges::count(one->parents, object) == 0; });
    std::string names;
    for (const Record* one : std::span{dependents}.first(std::min(dependents.size(), most_listed)))
      names += fmt::format("{}{}", names.empty() ? "" : ", ", one->name);
    report("has-dependents",
           fmt::format("ibv_{} is refused, as {} is still used by {}", verb, record->name,
                       names.empty() ? "a multicast group" : names),
           record->history() + histories(dependents));
  }
}

void Checker::after_close(const ibv_context* context) {
  std::scoped_lock lock{mutex_};
  for (const Record* record : objects_.alive())
    if (record->context == context || record->object == context)
      after_destroy(record->object, "", 0);
}

void Checker::keep(Registration remains) {
  std::scoped_lock lock{mutex_};
  objects_.keep(std::move(remains));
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

void Checker::before_post(const ibv_qp& qp, const ibv_send_wr* list) {
  std::scoped_lock lock{mutex_};
  Queues& queues = queues_[&qp];
  for (const ibv_send_wr* wr = list; wr; wr = wr->next) {
    const bool is_local = wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV;
    const bool is_copied =
        is_local || (wr->send_flags & IBV_SEND_INLINE) || wr->opcode == IBV_WR_ATOMIC_WRITE;
    Request request =
        describe(&qp, wr->wr_id, is_copied ? std::span<const ibv_sge>{} : buffers_of(*wr));
    request.source = wr;
    if (wr->opcode == IBV_WR_BIND_MW) on_bind(wr->bind_mw.mw, wr->bind_mw.bind_info.mr);
    request.is_signaled = queues.signals_all || (wr->send_flags & IBV_SEND_SIGNALED);
    if (uses_a_remote_key(wr->opcode)) request.rkey = wr->wr.rdma.rkey;
    if (is_atomic(wr->opcode)) request.rkey = wr->wr.atomic.rkey;
    // Only signaled requests get a checksum. A program may rightly reuse the buffer of an
    // unsignaled request once the peer's reply shows that the request has finished.
    if (request.is_signaled && wr->opcode != IBV_WR_RDMA_READ && !is_atomic(wr->opcode))
      request.checksum = request.checksum_now();
    queues.sends.push_back(std::move(request));
  }
}

void Checker::before_post(const void* queue, const ibv_recv_wr* list) {
  std::scoped_lock lock{mutex_};
  for (const ibv_recv_wr* wr = list; wr; wr = wr->next)
    queues_[queue].receives.emplace_back(describe(queue, wr->wr_id, buffers_of(*wr))).source = wr;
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

void Checker::on_unmap(Range range) {
  const auto overlaps = [&](const ibv_sge& buffer) {
    return buffer.addr < range.start + range.length && range.start < buffer.addr + buffer.length;
  };
  report_requests(
      "unmapped-memory", [] { return "munmap is given memory that a posted request still uses"; },
      [&](const Request& request) { return std::ranges::any_of(request.plain_buffers, overlaps); });
}

void Checker::on_refused_rkey(std::uint32_t rkey) {
  std::scoped_lock lock{mutex_};
  if (const Record* record = objects_.find_key(rkey); record && record->is_destroyed())
    report(
        "stale-rkey",
        fmt::format("a peer's request has the rkey of {}, which has been destroyed", record->name),
        record->history());
}

void Checker::on_unacknowledged(const void* object, std::uint32_t events) {
  std::scoped_lock lock{mutex_};
  const Record* record = objects_.find(object);
  report("unacknowledged-events",
         fmt::format("destroying {} would block for ever, as {} of its events are not acknowledged",
                     name_of(object), events),
         record ? record->history() : "");
}

// Warns of objects that were never destroyed. Contexts are not listed, because librdmacm never
// closes the ones that it opens.
void Checker::on_exit() {
  std::scoped_lock lock{mutex_};
  std::vector<Record*> left = objects_.alive();
  std::erase_if(left, [](const Record* record) { return !record->context; });
  if (!left.empty())
    write_out(
        fmt::format("warning: alive-at-exit: {} of the program's objects were never destroyed\n{}",
                    left.size(), histories(left)));
}

template <class Visit>
void Checker::for_each_request(Visit visit) {
  for (auto& [queue, queues] : queues_)
    for (std::deque<Request>* requests : {&queues.sends, &queues.receives})
      for (Request& request : *requests)
        if (!queues.has_failed && !request.is_reported) visit(queue, request);
}

std::string Checker::name_of(const void* object) const {
  const Record* record = objects_.find(object);
  return record ? record->name : "an inherited object";
}

std::string Checker::history_of(const void* queue, const Request& request) const {
  std::string text = fmt::format("  request {} was posted to {} in\n{}", request.wr_id,
                                 name_of(queue), request.posted.to_string());
  for (const std::uint32_t lkey : request.lkeys)
    if (const Record* mr = objects_.find_key(lkey)) text += mr->history();
  return text;
}

void Checker::report(std::string_view rule, std::string_view what, std::string_view traces) const {
  const std::string here = StackTrace::here().to_string();  // It is empty on the progress thread.
  write_out(fmt::format("error: {}: {}\n{}{}{}", rule, what, here.empty() ? "" : "  found in\n",
                        here, traces));
  if (is_fatal_) _exit(fatal_status);
}

}  // namespace verbena::check
