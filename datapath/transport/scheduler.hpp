#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>

#include <memory>
#include <unordered_map>

#include "transport/connection.hpp"
#include "transport/tasks.hpp"
#include "wire/address.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Where a packet came from, or where a QP's packets must come from.
struct Origin {
  friend bool operator==(const Origin&, const Origin&) = default;

  unsigned link = 0;
  wire::Gid source;  // Zero on a link that carries no addresses.
};

// Runs the tasks of a set of QPs: packets and the time come in, and packets, completions and the
// next deadline go out. It has no lock, thread or clock. A lane adds those.
class Scheduler {
 public:
  explicit Scheduler(MrTable& mrs) : world_{mrs} {}

  World& world() { return world_; }

  struct Peer {
    std::unique_ptr<wire::Path> path;
    Origin origin;
  };
  // Gives a QP attributes that `modified` has checked. Only the step to RTR needs a `peer`.
  void modify(const Ref<Qp>& qp, const ibv_qp_attr& attr, Peer peer = {});
  ibv_qp_attr query(const Qp& qp);
  // Stops a QP's tasks, and drops the reference that they hold.
  void remove(const Qp& qp);

  // Sends new requests at once, unless the QP is already waiting for its turn.
  void on_post_send(Qp& qp);
  // Executes a packet but leaves the answer to `run`, so that a whole burst gets one ACK.
  void deliver(const wire::Packet& packet, const Origin& origin);
  // Gives one turn to each QP that has work or a timer due.
  void run();
  // Sends every ACK that is being held back.
  void settle();

  bool has_runnable() const { return !run_queue_.empty(); }
  Time next_deadline() const { return timers_.empty() ? never : timers_.begin()->wake_at; }

 private:
  // The hooks unlink themselves, so removing a QP also cancels its turn and its timer.
  using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;
  using RunHook = boost::intrusive::list_base_hook<AutoUnlink>;
  using TimerHook = boost::intrusive::set_base_hook<AutoUnlink>;
  using NoSize = boost::intrusive::constant_time_size<false>;

  struct Entry : RunHook, TimerHook {
    Entry(Ref<Qp> qp, const ibv_qp_attr& attr, World& world, Peer peer)
        : tasks{std::move(qp), attr, world, std::move(peer.path)}, origin{peer.origin} {}
    bool operator<(const Entry& other) const { return wake_at < other.wake_at; }

    Tasks tasks;
    Origin origin;
    Time wake_at = never;
  };
  using RunQueue = boost::intrusive::list<Entry, NoSize>;

  Entry* find(wire::Qpn qpn);
  void schedule(Entry& entry);
  Pause give_turn(Entry& entry);

  World world_;
  RunQueue run_queue_;
  boost::intrusive::multiset<Entry, NoSize> timers_;
  std::unordered_map<wire::Qpn, Entry> entries_;
};

}  // namespace verbena
