#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "engine/counter_report.hpp"
#include "link/link.hpp"
#include "link/shm/registry.hpp"
#include "link/shm/shm_link.hpp"
#include "os/thread.hpp"
#include "transport/scheduler.hpp"

namespace verbena {

// The unit of locking: one mutex over a set of QPs with their timers, run queue and links. Whoever
// holds it runs the tasks, be that a thread of the program or the background thread.
//
// The lock order is lane, then CQ, then pool. No thread ever holds two lanes.
class Lane {
 public:
  // `network` may be null. The lane sets `background_alarm` when it needs the background thread.
  Lane(MrTable& mrs, shm::Registry& registry, std::unique_ptr<Link> network,
       const os::EventFd& background_alarm);

  // Null if the device serves this host only.
  const Link* network() const { return network_.get(); }

  // For the program's threads.

  Qp::Number allocate_number();
  // Where a QP's packets should go, given its attributes for RTR.
  struct Destination {
    wire::Route route;
    bool is_local = false;
  };
  void modify(const Ref<Qp>& qp, const ibv_qp_attr& wanted, unsigned mask,
              const std::function<Destination(const ibv_qp_attr&)>& resolve);
  ibv_qp_attr query(const Qp& qp);
  // Each drops the lane's references to an object that is being destroyed.
  void evict(const Qp& qp);
  void evict(const Mr& mr);

  int post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused, bool all_or_none);
  int post_recv(Qp& qp, ibv_recv_wr* list, ibv_recv_wr*& refused);
  // Runs the lane, unless another thread is at it, and renews the program's lease on it.
  void poll();

  void add_counters(CounterReport& report);
  void on_exit();

  // For the background thread.

  // Whether the program has polled since the last call.
  bool take_poll_mark() { return polled_.exchange(false, std::memory_order_relaxed); }
  int control_fd() const { return shm_.control_fd(); }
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

  bool run();
  bool receive(unsigned link_index);
  void flush_links();
  bool has_work() const { return scheduler_.has_runnable() || link_backlog_; }
  void hand_over();

  shm::Registry& registry_;
  const os::EventFd& background_alarm_;
  std::atomic<bool> polled_{false};

  os::PoliteMutex mutex_;
  shm::ShmLink shm_;
  const std::unique_ptr<Link> network_;
  std::vector<Link*> links_;
  Scheduler scheduler_;  // After the links, which must outlive its paths.
  std::shared_ptr<const shm::Registry::Block> numbers_;
  std::uint32_t numbers_used_ = 0;
  bool link_backlog_ = false;
  Time last_progress_{};
  Sleep sleep_;
};

}  // namespace verbena
