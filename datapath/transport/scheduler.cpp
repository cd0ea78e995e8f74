#include "transport/scheduler.hpp"

#include "transport/rc/rc_tasks.hpp"
#include "transport/unreliable/unreliable_tasks.hpp"

namespace verbena {
namespace {

std::unique_ptr<QpTasks> start_tasks(Ref<Qp> qp, const ibv_qp_attr& attr, TaskContext& context,
                                     std::unique_ptr<wire::Path> path) {
  if (is_reliable(qp->service()))
    return std::make_unique<RcTasks>(std::move(qp), attr, context, std::move(path));
  return std::make_unique<UnreliableTasks>(std::move(qp), attr, context, std::move(path));
}

// Calls `use(tasks)`. Most QPs are RC, and with their type known the compiler can inline the calls.
auto with_known_type(QpTasks& tasks, auto use) {
  if (is_reliable(tasks.qp.service())) [[likely]]
    return use(static_cast<RcTasks&>(tasks));
  return use(tasks);
}

// For a QP that is about to lose its cached reference to an XRC SRQ.
void trace_srq_drop(const QpTasks& tasks) {
  if (const Ref<Srq>& srq = tasks.qp.cached_srq())
    tasks.note("drops SRQ {:#x}", static_cast<std::uint32_t>(srq->number()));
}

}  // namespace

void Scheduler::modify(const Ref<Qp>& qp, const ibv_qp_attr& attr, Peer peer) {
  if (attr.qp_state == IBV_QPS_RESET) remove(*qp);
  if (Entry* entry = find(qp->number())) {
    const Origin origin = peer.path ? peer.origin : entry->origin;
    entry->tasks->modify(attr, std::move(peer.path));
    entry->origin = origin;
    if (give_turn(*entry) != TaskResult::idle) schedule(*entry);
    return;
  }
  // Starting the tasks is the only step that can fail, so it comes first.
  if (attr.qp_state == IBV_QPS_RTR)
    entries_.try_emplace(
        qp->number(), start_tasks(qp.share(), attr, context_, std::move(peer.path)), peer.origin);
  qp->apply(attr);
  qp->flush();
}

ibv_qp_attr Scheduler::query(const Qp& qp) {
  ibv_qp_attr attr = qp.attr();
  attr.cap = qp.cap();
  if (const Entry* entry = find(qp.number())) entry->tasks->report_psns(attr);
  return attr;
}

std::optional<unsigned> Scheduler::link_of(const Qp& qp) {
  const Entry* entry = find(qp.number());
  return entry ? std::optional{entry->origin.link} : std::nullopt;
}

void Scheduler::remove(const Qp& qp) {
  Entry* entry = find(qp.number());
  if (!entry) return;
  entry->tasks->stop();
  entry->tasks->qp.release_all_receives();
  trace_srq_drop(*entry->tasks);
  last_found_ = nullptr;
  entries_.erase(qp.number());
}

void Scheduler::evict(const Srq& srq) {
  for (auto& [qpn, entry] : entries_) {
    if (entry.tasks->qp.cached_srq().get() == &srq) trace_srq_drop(*entry.tasks);
    entry.tasks->qp.evict(srq);
  }
}

bool Scheduler::has_members(const wire::Gid& group) const {
  const auto first = members_.lower_bound({group, {}});
  return first != members_.end() && first->first == group;
}

bool Scheduler::Entry::accepts(const wire::Packet& packet, const Origin& from) const {
  const bool is_from_peer = from.link == origin.link && from.route.source == origin.route.source;
  return tasks->accepts(packet) && (is_from_peer || tasks->qp.service() == wire::Service::ud);
}

bool Scheduler::deliver(const wire::Packet& packet, const Origin& origin) {
  // The top bit of a P_Key says full or limited membership. We are a full member, and so accept
  // both.
  const bool in_partition = (packet.bth.pkey | 0x8000) == wire::default_pkey;
  if (in_partition && packet.bth.destination == wire::multicast_qpn) [[unlikely]] {
    deliver_to_group(packet, origin.route);
    return true;
  }
  Entry* entry = find(packet.bth.destination);
  if (!entry && in_partition) [[unlikely]]
    return false;
  if (!in_partition || !entry->accepts(packet, origin)) [[unlikely]] {
    ++context_.counters.stray_pkts;
    if (entry) ++entry->tasks->qp.counters().transport.stray_pkts;
    if (!in_partition) ++context_.counters.bad_pkey_pkts;
    return true;
  }
  with_known_type(*entry->tasks, [&](auto& tasks) { tasks.on_packet(packet, origin.route, true); });
  schedule(*entry);
  return true;
}

void Scheduler::deliver(const wire::Receipt& receipt) {
  Entry* entry = find(receipt.requester);
  if (!entry || entry->origin.route.source != wire::Gid{}) return;  // Its peer is on a network.
  entry->tasks->on_receipt(receipt);
  schedule(*entry);
}

void Scheduler::deliver_to_group(const wire::Packet& packet, const wire::Route& route) {
  bool was_wanted = false;
  for (auto member = members_.lower_bound({route.destination, {}});
       member != members_.end() && member->first == route.destination; ++member) {
    Entry* entry = find(member->second);
    if (!entry || !entry->tasks->accepts(packet)) continue;
    entry->tasks->on_packet(packet, route, false);
    schedule(*entry);
    was_wanted = true;
  }
  if (!was_wanted) ++context_.counters.stray_pkts;
}

void Scheduler::on_post_send(Qp& qp) {
  Entry* entry = find(qp.number());
  if (!entry) return;
  with_known_type(*entry->tasks, [](auto& tasks) { tasks.on_post(); });
  if (!entry->RunHook::is_linked() && give_turn(*entry) != TaskResult::idle) schedule(*entry);
}

bool Scheduler::allows_batching(const Qp& qp) {
  Entry& entry = *find(qp.number());
  return entry.RunHook::is_linked() || entry.tasks->allows_batching();
}

void Scheduler::fail(Qp& qp, TransportError error) {
  qp.fail_receive(error, false);
  qp.flush();
  if (Entry* entry = find(qp.number())) give_turn(*entry);
}

void Scheduler::run() {
  if (next_deadline() <= context_.now) [[unlikely]]
    schedule_those_due();
  if (has_runnable()) give_turns();
}

void Scheduler::schedule_those_due() {
  while (next_deadline() <= context_.now) {
    Entry& entry = *timers_.begin();
    timers_.erase(timers_.begin());
    entry.wake_at = never;
    schedule(entry);
  }
}

// A QP that could send nothing keeps its place at the front of the queue. Otherwise, each time that
// a full link had room again, the same other QP would take it.
void Scheduler::give_turns() {
  RunQueue served;
  for (auto next = run_queue_.begin(); next != run_queue_.end();) {
    Entry& entry = *next++;
    const std::uint64_t sent_before = context_.packets_sent;
    const TaskResult result = give_turn(entry);
    if (result == TaskResult::blocked && context_.packets_sent == sent_before) continue;
    entry.RunHook::unlink();
    if (result != TaskResult::idle) served.push_back(entry);
  }
  run_queue_.splice(run_queue_.end(), served);
}

// A QP in ERR does not wait for a backlogged link, since all of its requests must be flushed.
[[gnu::flatten]] void Scheduler::release_completions(unsigned backlogged_links) {
  for (auto next = untransmitted_.begin(); next != untransmitted_.end();) {
    Entry& entry = *next++;
    if ((backlogged_links >> entry.origin.link & 1) != 0 && entry.tasks->is_live()) continue;
    entry.TransmitHook::unlink();
    with_known_type(*entry.tasks, [](auto& tasks) { tasks.on_transmitted(); });
    if (!entry.tasks->is_live()) schedule(entry);
  }
}

Scheduler::Entry* Scheduler::find(wire::Qpn qpn) {
  if (last_found_ && last_qpn_ == qpn) [[likely]]
    return last_found_;
  return look_up(qpn);
}

Scheduler::Entry* Scheduler::look_up(wire::Qpn qpn) {
  last_qpn_ = qpn;
  const auto found = entries_.find(qpn);
  return last_found_ = found == entries_.end() ? nullptr : &found->second;
}

void Scheduler::schedule(Entry& entry) {
  if (!entry.RunHook::is_linked()) run_queue_.push_back(entry);
}

[[gnu::flatten]] TaskResult Scheduler::give_turn(Entry& entry) {
  return with_known_type(*entry.tasks, [&](auto& tasks) {
    const TaskResult result = tasks.run();
    if (tasks.awaits_transmit() && !entry.TransmitHook::is_linked())
      untransmitted_.push_back(entry);
    // Every ACK moves the deadline later. The timer is not moved then, since letting it fire early
    // once is cheaper.
    if (const Time deadline = tasks.deadline(); deadline < entry.wake_at) [[unlikely]]
      set_timer(entry, deadline);
    return result;
  });
}

void Scheduler::set_timer(Entry& entry, Time deadline) {
  entry.TimerHook::unlink();
  entry.wake_at = deadline;
  timers_.insert(entry);
}

}  // namespace verbena
