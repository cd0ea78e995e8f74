#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include <memory>
#include <set>
#include <unordered_map>

#include "transport/qp_tasks.hpp"
#include "wire/address.hpp"
#include "wire/packet.hpp"

namespace verbena {

// How a packet came.
struct Origin {
  unsigned link = 0;
  wire::Route route;  // On shared memory, only datagrams have one.
};

// Runs the tasks of a set of QPs: packets and the time come in, and packets, completions and the
// next deadline go out. It has no lock, thread or clock. A lane adds those.
class Scheduler {
 public:
  // `trace` is null without --trace.
  Scheduler(Objects& objects, Router& router, GuardedCopy copy, Trace* trace = nullptr)
      : context_{objects, router, copy, trace} {}

  TaskContext& context() { return context_; }

  struct Peer {
    std::unique_ptr<wire::Path> path;
    Origin origin;  // Its packets must come by this link, and from this source.
  };
  // Gives a QP attributes that `modified` has checked. A connected QP needs a `peer` at RTR,
  // and whenever its address changes.
  void modify(const Ref<Qp>& qp, const ibv_qp_attr& attr, Peer peer = {});
  ibv_qp_attr query(const Qp& qp);
  // Stops a QP's tasks, and drops the reference that they hold.
  void remove(const Qp& qp);
  // Drops the references that XRC receive QPs hold.
  void evict(const Srq& srq);

  void attach(const wire::Gid& group, wire::Qpn qpn) { members_.emplace(group, qpn); }
  void detach(const wire::Gid& group, wire::Qpn qpn) { members_.erase({group, qpn}); }
  bool has_members(const wire::Gid& group) const;

  // Sends new requests at once, unless the QP is already waiting for its turn.
  void on_post_send(Qp& qp);
  // Leaves them for its next turn. Both are for a QP in RTS.
  void defer_post_send(Qp& qp) { schedule(*find(qp.number())); }
  // Whether that turn is sure to come: the QP is waiting for it anyway, or its path sees to it.
  bool lets_posts_wait(const Qp& qp);
  // Executes a packet but leaves the answer to `run`, so that a whole burst gets one ACK.
  // If it `may_wait`, a packet that no retry would replace can wait for a receive. False if no QP
  // here is ready for packets and has its number.
  bool deliver(const wire::Packet& packet, const Origin& origin, bool may_wait = false);
  void deliver(const wire::Receipt& receipt);
  // For a fault that no packet has caused.
  void fail(Qp& qp, TransportError error);

  // Gives one turn to each QP that has work or a timer due.
  void run();
  // The same, without looking at timers.
  [[gnu::noinline]] void give_turns();
  // Shows programs the receives whose ACKs have left, so that a program may die the moment it sees
  // one. `backlogged_links` has a bit for each link that has yet to send all that it has lent.
  void on_links_flushed(unsigned backlogged_links = 0) {
    if (!unflushed_.empty()) release_completions(backlogged_links);
  }

  // The link of a connected QP. Empty unless its tasks exist, and so hold a reference to it.
  std::optional<unsigned> link_of(const Qp& qp);

  bool has_runnable() const { return !run_queue_.empty(); }
  Time next_deadline() const { return timers_.empty() ? never : timers_.begin()->wake_at; }

 private:
  // The hooks unlink themselves, so removing a QP also cancels its turn and its timer.
  using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
  using RunHook = boost::intrusive::list_base_hook<AutoUnlink>;
  using FlushHook =
      boost::intrusive::list_base_hook<AutoUnlink, boost::intrusive::tag<struct Flush>>;
  using TimerHook = boost::intrusive::set_base_hook<AutoUnlink>;
  using NoSize = boost::intrusive::constant_time_size<false>;

  struct Entry : RunHook, FlushHook, TimerHook {
    Entry(std::unique_ptr<QpTasks> qp_tasks, const Origin& peer)
        : tasks{std::move(qp_tasks)}, origin{peer} {}
    bool operator<(const Entry& other) const { return wake_at < other.wake_at; }

    bool accepts(const wire::Packet& packet, const Origin& from) const;

    const std::unique_ptr<QpTasks> tasks;
    Origin origin;
    Time wake_at = never;
  };
  using RunQueue = boost::intrusive::list<Entry, NoSize>;

  Entry* find(wire::Qpn qpn);
  [[gnu::noinline]] Entry* look_up(wire::Qpn qpn);
  [[gnu::noinline]] void deliver_to_group(const wire::Packet& packet, const wire::Route& route);
  void schedule(Entry& entry);
  [[gnu::noinline]] void schedule_those_due();
  [[gnu::noinline]] void set_timer(Entry& entry, Time deadline);
  [[gnu::noinline]] TaskResult give_turn(Entry& entry);
  [[gnu::noinline]] void release_completions(unsigned backlogged_links);

  TaskContext context_;
  RunQueue run_queue_;
  boost::intrusive::list<Entry, NoSize, boost::intrusive::base_hook<FlushHook>> unflushed_;
  boost::intrusive::multiset<Entry, NoSize> timers_;
  std::unordered_map<wire::Qpn, Entry> entries_;
  Entry* last_found_ = nullptr;
  wire::Qpn last_qpn_{};
  std::set<std::pair<wire::Gid, wire::Qpn>> members_;
};

}  // namespace verbena
