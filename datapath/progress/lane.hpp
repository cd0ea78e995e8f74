#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "base/tuning.hpp"
#include "dispatch/links.hpp"
#include "dispatch/router.hpp"
#include "dispatch/rx_dispatcher.hpp"
#include "os/thread.hpp"
#include "progress/platform.hpp"
#include "progress/wakeups.hpp"
#include "transport/scheduler.hpp"

namespace verbena {

// The unit of locking: one mutex over a set of QPs with their timers, run queue and links.
// Whichever thread holds it runs their tasks, be that a thread of the program or the progress
// thread.
//
// The lock order is: lease, lane, memory window or SRQ, CQ, pool. No thread holds two lanes.
class Lane {
 public:
  // What all lanes of a process share.
  struct Shared {
    Objects& objects;
    Links::Shared links;
    Platform& platform;
  };
  // The parts that differ from lane to lane. Only the first has QP 1.
  struct Wiring {
    Links::Wiring links;
    GsiInbox* inbox = nullptr;
    ErrorObserver* observer = nullptr;
    std::optional<Trace::Settings> trace;
  };

  Lane(const Shared& shared, Wakeups& wakeups, unsigned number, Wiring wiring);

  // Null if the device serves this host only.
  const Link* network() const { return links_.network(); }

  int post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused, Posting posting);
  // True if the program has posted so much without polling that packets may be piling up.
  bool needs_run() const { return needs_run_.load(std::memory_order_relaxed); }
  int post_recv(Qp& qp, ibv_recv_wr* list, ibv_recv_wr*& refused);

  // Calls `look(scheduler)` under the lock. It may change state, but must not give any task new
  // work. Use `update` for that.
  template <class Look>
  auto inspect(Look look) {
    std::scoped_lock lock{mutex_};
    return look(scheduler_);
  }
  // Calls `change(scheduler, links)` under the lock, and then sends any packets that it has built.
  template <class Change>
  auto update(Change change) {
    std::scoped_lock lock{mutex_};
    scheduler_.context().now = platform_.now();
    send_deferred();
    const std::unique_ptr<Lane, void (*)(Lane*)> afterwards{
        this, [](Lane* lane) { lane->finish_update(); }};
    return change(scheduler_, links_);
  }
  // Calls `look(scheduler, links)` without the lock, so what it reads may be inconsistent.
  void peek(auto look) { look(scheduler_, links_); }

  // Receives packets and runs the tasks, unless another thread holds the lock. Returns true if any
  // packet was received or sent.
  bool try_run(Time now);
  // As `try_run`, but it waits for the lock.
  bool run(Time now);
  // As `try_run`, for a `thread` that polls one of the lane's CQs.
  bool poll(Time now, const ThreadState& thread) {
    last_poll_.store(now, std::memory_order_relaxed);
    last_poller_.store(&thread, std::memory_order_relaxed);
    return try_run(now);
  }
  // Whether `thread` should run the lane, since nobody has polled it lately. Another thread gets
  // longer to come back, because taking the lock away from it is slow.
  bool is_neglected(Time now, const ThreadState& thread) const {
    const bool is_own = last_poller_.load(std::memory_order_relaxed) == &thread;
    return now > last_poll_.load(std::memory_order_relaxed) +
                     (is_own ? tuning::shortest_interval : tuning::shortest_lease);
  }
  // A counter that rises whenever a request may have completed.
  std::uint64_t activity() const { return activity_.load(std::memory_order_relaxed); }

  // For a program thread that is about to sleep. Asks the peers to ring the doorbell, and returns
  // the time by which the lane must run even if none does.
  Time prepare_to_sleep(Doorbell doorbell, Time now);
  // As `prepare_to_sleep`, for the progress thread, whose deadline includes the QPs' timers. If the
  // lane later needs to run sooner, it wakes that thread.
  Time leave_to_progress_thread(Time now);
  // The program runs the lane from now on, so doorbells and wake-ups are cancelled.
  void take_over(bool is_polling);
  // The network link's descriptor need not work until the lane next prepares to sleep.
  void stop_watching_network();
  // The lane handles no packets from its next run on. A signal handler may call this.
  void halt() { is_halted_ = true; }
  bool is_in_use() { return !std::unique_lock{mutex_, std::try_to_lock}; }

 private:
  [[gnu::noinline]] bool run_locked(Time now);
  void finish(bool was_active);
  void finish_update();
  Time links_due(Doorbell doorbell, Time now);
  bool is_run_due(const Qp& qp);
  bool defer_post(Qp& qp);
  [[gnu::noinline]] bool defer_for_checker(Qp& qp, SendQueue::Index first);
  void send_deferred();
  bool has_work() const { return scheduler_.has_runnable() || backlogged_links_ != 0; }
  [[gnu::cold, gnu::noinline]] void explain(const Qp& qp, const char* verb, std::uint64_t wr_id,
                                            const char* reason);

  Platform& platform_;
  Wakeups& wakeups_;
  std::atomic<Time> last_poll_{};
  std::atomic<const ThreadState*> last_poller_{nullptr};
  std::atomic<bool> needs_run_{false};
  std::atomic<std::uint64_t> activity_{0};
  std::atomic<bool> is_halted_{false};

  os::FairTryMutex mutex_;
  const std::unique_ptr<Trace> trace_;  // Null without --trace.
  Links links_;
  // These are declared after the links, since their paths must be destroyed first.
  LaneRouter router_;
  Scheduler scheduler_;
  RxDispatcher dispatcher_;

  unsigned backlogged_links_ = 0;  // A bit for each link that has unsent packets.
  std::uint32_t deferred_posts_ = 0;
  std::uint32_t posts_since_run_ = 0;  // Only those to a deep queue.
  Time last_run_{};
  std::uint64_t sent_at_last_run_ = 0;
  Time last_progress_{};
  // Set from `leave_to_progress_thread` until we wake that thread or the program takes the lease. A
  // doorbell does not clear it.
  struct Sleep {
    Time until;
    bool expects_work;
  };
  std::optional<Sleep> left_to_progress_thread_;
};

}  // namespace verbena
