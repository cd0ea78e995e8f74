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

// Where a packet has come from.
struct Origin {
  unsigned link = 0;
  wire::Route route;  // On shared memory, only datagrams have one.
};

// Decides when the tasks of each of a lane's QPs run. Its inputs are packets, posts and the time,
// and its outputs are packets, completions and the next deadline. It has no lock, thread or clock
// of its own, as the lane supplies those.
class Scheduler {
 public:
  // `trace` is null without --trace.
  Scheduler(Objects& objects, Router& router, GuardedCopy copy, Trace* trace = nullptr)
      : context_{objects, router, copy, trace} {}

  TaskContext& context() { return context_; }

  struct Peer {
    std::unique_ptr<wire::Path> path;
    Origin origin;  // Packets from any other link or source address are dropped.
  };
  // Applies attributes that `modified` in qp_attributes.hpp has checked. A connected QP needs a
  // `peer` on its way to RTR, and whenever its address changes.
  void modify(const Ref<Qp>& qp, const ibv_qp_attr& attr, Peer peer = {});
  ibv_qp_attr query(const Qp& qp);
  // Stops a QP's tasks, and drops the reference that they hold.
  void remove(const Qp& qp);
  // Makes XRC receive QPs drop their cached references to an SRQ that is being destroyed.
  void evict(const Srq& srq);

  void attach(const wire::Gid& group, wire::Qpn qpn) { members_.emplace(group, qpn); }
  void detach(const wire::Gid& group, wire::Qpn qpn) { members_.erase({group, qpn}); }
  bool has_members(const wire::Gid& group) const;

  // Runs the QP's requester at once, unless the QP is already in the run queue.
  void on_post_send(Qp& qp);
  // Only puts the QP in the run queue, so that its posts are batched. The QP must be in RTS.
  void defer_post_send(Qp& qp) { schedule(*find(qp.number())); }
  // Whether a deferred post is sure to be sent without another call from the program: the QP is in
  // the run queue anyway, or the peer will ring us. The QP must be in RTS.
  bool allows_batching(const Qp& qp);
  // Hands a packet to its QP's responder or completer. The ACK is left to `run`, so that a whole
  // burst shares one. A UC or UD packet may be queued until a receive is posted.
  // Returns false if the packet's QP is not in this lane, or is not yet in RTR.
  bool deliver(const wire::Packet& packet, const Origin& origin);
  void deliver(const wire::Receipt& receipt);
  // Moves a QP to ERR for an error that no packet has caused.
  void fail(Qp& qp, TransportError error);

  // Gives one turn to each QP that has work or a timer due.
  void run();
  // As `run`, but without looking at timers.
  [[gnu::noinline]] void give_turns();
  // Pushes the receive completions that were held back until their ACKs had been sent. A program
  // may thus exit the moment that it sees one. `backlogged_links` has a bit for each link that
  // still has unsent packets.
  void on_links_transmitted(unsigned backlogged_links = 0) {
    if (!untransmitted_.empty()) release_completions(backlogged_links);
  }

  // The index of the link that a connected QP uses. Empty if the QP has no tasks, which also means
  // that the lane holds no reference to it.
  std::optional<unsigned> link_of(const Qp& qp);

  bool has_runnable() const { return !run_queue_.empty(); }
  Time next_deadline() const { return timers_.empty() ? never : timers_.begin()->wake_at; }

 private:
  // The hooks unlink themselves, so removing a QP also cancels its turn and its timer.
  using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
  using RunHook = boost::intrusive::list_base_hook<AutoUnlink>;
  using TransmitHook =
      boost::intrusive::list_base_hook<AutoUnlink, boost::intrusive::tag<struct Transmit>>;
  using TimerHook = boost::intrusive::set_base_hook<AutoUnlink>;
  using NoSize = boost::intrusive::constant_time_size<false>;

  struct Entry : RunHook, TransmitHook, TimerHook {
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
  boost::intrusive::list<Entry, NoSize, boost::intrusive::base_hook<TransmitHook>> untransmitted_;
  boost::intrusive::multiset<Entry, NoSize> timers_;
  std::unordered_map<wire::Qpn, Entry> entries_;
  Entry* last_found_ = nullptr;
  wire::Qpn last_qpn_{};
  std::set<std::pair<wire::Gid, wire::Qpn>> members_;
};

}  // namespace verbena
