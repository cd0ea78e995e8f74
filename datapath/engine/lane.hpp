#pragma once

#include <infiniband/verbs.h>

#include <map>
#include <memory>
#include <vector>

#include "engine/counter_report.hpp"
#include "engine/links.hpp"
#include "engine/port.hpp"
#include "engine/router.hpp"
#include "engine/switchboard.hpp"
#include "os/thread.hpp"
#include "transport/scheduler.hpp"

namespace verbena {

// The unit of locking: one mutex over a set of QPs with their timers, run queue and links. Whoever
// holds it runs the tasks, be that a thread of the program or the background thread.
//
// The lock order is lane, then window or SRQ, then CQ, then pool. No thread ever holds two lanes.
class Lane {
 public:
  // Only one lane has a network link or the connection manager's messages.
  struct Wiring {
    Links::Wiring links;
    GsiInbox* inbox = nullptr;
    Witness* witness = nullptr;
  };

  // The lane sets `background_alarm` when it needs the background thread.
  Lane(Objects& objects, shm::Registry& registry, Wiring wiring,
       const os::EventFd& background_alarm);

  // Null if the device serves this host only.
  const Link* network() const { return links_.network(); }
  std::uint32_t mtu_of(const Port& port) const {
    return std::min(port.mtu(), links_.all().back()->link().mtu());
  }
  // Takes in a change of the port.
  void follow(const Port& port);

  // For the program's threads.

  Qp::Number allocate_number();
  void modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask, const Port& port);
  ibv_qp_attr query(const Qp& qp);
  // As if the adapter had met a fatal error in the QP. False if it was in RESET or ERR.
  bool fail(Qp& qp, Fault fault);
  // Each drops the lane's references to an object that is being destroyed.
  void evict(Qp& qp);
  void evict(const Srq& srq);
  void evict(const Mr& mr);
  void evict(const Mw& mw);

  // As the QP's own.
  void open(Qp& qp, Qp::Opener opener);
  bool close(Qp& qp, std::uint64_t element);
  // The QP gets the group's datagrams while the hold lasts. Dropping it takes the lane's lock.
  Hold attach(const wire::Gid& group, wire::Qpn qpn);

  int post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused, Posting posting);
  int post_recv(Qp& qp, ibv_recv_wr* list, ibv_recv_wr*& refused);
  // Runs the lane, unless another thread is at it, and renews the program's lease on it.
  struct Poll {
    bool has_progress = false;
    Time awaits_answer_at = never;  // The time of the poll, if a request is under way.
  };
  Poll poll();
  void on_nap() { has_napped_.store(true, std::memory_order_relaxed); }

  // For the connection manager. Calls `use(links)` under the lock, and sends what it has
  // put on their paths.
  template <class Use>
  auto with_links(Use use) {
    std::scoped_lock lock{mutex_};
    const std::unique_ptr<Lane, void (*)(Lane*)> afterwards{
        this, [](Lane* lane) { lane->on_links_used(); }};
    return use(links_);
  }
  std::shared_ptr<const shm::Registry::Block> lease_block();
  void listen_at_new_addresses();

  // For reports. Calls `look(scheduler)` under the lock.
  template <class Look>
  auto inspect(Look look) {
    std::scoped_lock lock{mutex_};
    return look(scheduler_);
  }
  // Without the lock, they may not quite agree with each other.
  void add_counters_unlocked(CounterReport& report);
  void on_exit();

  // For the background thread.

  // Whether the program has polled since the last call.
  bool take_poll_mark() { return polled_.exchange(false, std::memory_order_relaxed); }
  bool take_nap_mark() { return has_napped_.exchange(false, std::memory_order_relaxed); }
  int control_fd() const { return links_.control_fd(); }
  // Both run the lane, and are true if any packet moved.
  bool serve_peers();
  bool try_run();
  // Makes `waits` end when the lane has work. False if it has some now.
  bool prepare_to_sleep(os::WaitSet& waits);

 private:
  // The background thread's sleep, as far as this lane knows of it.
  struct Sleep {
    bool watched = true;  // It will look again soon, without being told.
    Time until = never;
  };

  Scheduler::Peer connect(const Qp& qp, const ibv_qp_attr& attr, const Port& port);
  void listen(const Port& port);
  void detach(const wire::Gid& group, wire::Qpn qpn);
  std::shared_ptr<const shm::Registry::Block> lease();
  void on_links_used();
  void send_gathered();
  [[gnu::noinline]] bool run();
  bool receive(unsigned link_index);
  void deliver(const Arrival& arrival, const wire::Packet& packet, unsigned link_index);
  void flush_links();
  bool has_work() const { return scheduler_.has_runnable() || backlogged_links_ != 0; }
  Time next_deadline() const { return std::min(scheduler_.next_deadline(), link_deadline_); }
  void hand_over();

  shm::Registry& registry_;
  const os::EventFd& background_alarm_;
  Sync::Atomic<bool> polled_{false};

  std::atomic<bool> has_napped_{false};
  os::PoliteMutex mutex_;
  Links links_;
  // These come after the links, which must outlive paths and memberships.
  LaneRouter router_;
  Scheduler scheduler_;
  Switchboard switchboard_;
  std::map<wire::Gid, std::vector<Hold>> memberships_;  // In multicast groups, on each link.

  bool has_datagram_qps_ = false;
  bool follows_addresses_ = false;  // It listens at each that the port gains.
  std::shared_ptr<const shm::Registry::Block> numbers_;
  std::uint32_t numbers_used_ = 0;
  std::uint32_t gathered_ = 0;  // Posts whose packets have yet to be built.
  std::uint32_t posts_since_run_ = 0;
  unsigned backlogged_links_ = 0;  // A bit for each.
  Time link_deadline_ = never;
  Time last_progress_{};
  Sleep sleep_;
};

using Lanes = std::vector<std::unique_ptr<Lane>>;

}  // namespace verbena
