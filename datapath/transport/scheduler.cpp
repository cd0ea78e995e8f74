#include "transport/scheduler.hpp"

namespace verbena {

void Scheduler::modify(const Ref<Qp>& qp, const ibv_qp_attr& attr, Peer peer) {
  Entry* entry = find(qp->number());
  if (attr.qp_state == IBV_QPS_RTR)  // The only step that can fail, so it comes first.
    entries_.try_emplace(qp->number(), qp.share(), attr, world_, std::move(peer));
  else if (attr.qp_state == IBV_QPS_RESET)
    remove(*qp);
  else if (attr.qp_state == IBV_QPS_ERR && entry)
    entry->tasks.settle();

  qp->apply(attr);
  if (attr.qp_state == IBV_QPS_RTS) entry->tasks.start_sending();
  if (attr.qp_state == IBV_QPS_ERR) qp->flush();
}

ibv_qp_attr Scheduler::query(const Qp& qp) {
  ibv_qp_attr attr = qp.attr();
  attr.cap = qp.cap();
  if (const Entry* entry = find(qp.number())) entry->tasks.report_psns(attr);
  return attr;
}

void Scheduler::remove(const Qp& qp) {
  if (Entry* entry = find(qp.number())) entry->tasks.settle();
  entries_.erase(qp.number());
}

void Scheduler::deliver(const wire::Packet& packet, const Origin& origin) {
  // The top bit of a P_Key is the membership, and we are a full member.
  const bool in_partition = (packet.bth.pkey | 0x8000) == wire::default_pkey;
  Entry* entry = find(packet.bth.destination);
  if (!entry || entry->origin != origin || !in_partition) {
    ++world_.counters.stray_pkts;
    return;
  }
  entry->tasks.on_packet(packet);
  schedule(*entry);
}

void Scheduler::on_post_send(Qp& qp) {
  if (qp.state() != IBV_QPS_RTS) return;
  Entry& entry = *find(qp.number());
  entry.tasks.on_post();
  if (!entry.RunHook::is_linked() && give_turn(entry) != Pause::idle) schedule(entry);
}

void Scheduler::run() {
  while (next_deadline() <= world_.now) {
    Entry& entry = *timers_.begin();
    timers_.erase(timers_.begin());
    entry.wake_at = never;
    schedule(entry);
  }
  if (run_queue_.empty()) return;

  // A QP that could send nothing keeps its place, or a full link would always serve the same one.
  RunQueue served;
  for (auto next = run_queue_.begin(); next != run_queue_.end();) {
    Entry& entry = *next++;
    const std::uint64_t sent_before = world_.packets_sent;
    const Pause pause = give_turn(entry);
    if (pause == Pause::blocked && world_.packets_sent == sent_before) continue;
    entry.RunHook::unlink();
    if (pause != Pause::idle) served.push_back(entry);
  }
  run_queue_.splice(run_queue_.end(), served);
}

void Scheduler::settle() {
  for (auto& [qpn, entry] : entries_) entry.tasks.settle();
}

Scheduler::Entry* Scheduler::find(wire::Qpn qpn) {
  const auto found = entries_.find(qpn);
  return found == entries_.end() ? nullptr : &found->second;
}

void Scheduler::schedule(Entry& entry) {
  if (!entry.RunHook::is_linked()) run_queue_.push_back(entry);
}

Pause Scheduler::give_turn(Entry& entry) {
  const Pause pause = entry.tasks.run();
  // Every ACK moves the deadline later. The timer stays, since one early turn is cheaper.
  if (const Time deadline = entry.tasks.deadline(); deadline < entry.wake_at) {
    entry.TimerHook::unlink();
    entry.wake_at = deadline;
    timers_.insert(entry);
  }
  return pause;
}

}  // namespace verbena
