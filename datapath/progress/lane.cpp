#include "progress/lane.hpp"

#include <algorithm>

#include "base/tuning.hpp"
#include "os/mapping.hpp"
#include "transport/changed_buffers.hpp"

namespace verbena {

Lane::Lane(const Shared& shared, Wakeups& wakeups, unsigned number, Wiring wiring)
    : platform_{shared.platform},
      wakeups_{wakeups},
      trace_{wiring.trace ? std::make_unique<Trace>(*wiring.trace) : nullptr},
      links_{shared.links, number, std::move(wiring.links)},
      router_{shared.links.registry, links_},
      scheduler_{shared.objects, router_, os::guarded_copy, trace_.get()},
      dispatcher_{shared.links.registry, links_, scheduler_, wiring.inbox} {
  scheduler_.context().is_captured = links_.tap() != nullptr;
  scheduler_.context().observer = wiring.observer;
}

[[gnu::flatten]] int Lane::post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused,
                                     Posting posting) {
  std::scoped_lock lock{mutex_};
  const bool has_deep_queue = qp.sq().size() >= tuning::batching_depth;
  const SendQueue::Index first = qp.sq().tail();
  const int error = qp.post(list, refused, posting);
  if (error != 0) [[unlikely]]
    explain(qp, "post_send", refused->wr_id, qp.sq().last_refusal());
  const bool is_checked =
      scheduler_.context().objects.on_changed_buffer.load(std::memory_order_relaxed) != nullptr;
  if (is_checked && defer_for_checker(qp, first)) [[unlikely]]
    return error;
  if (has_deep_queue) {
    ++posts_since_run_;
    if (defer_post(qp) && ++deferred_posts_ < tuning::post_batch) return error;
  }
  // Reading the clock is slow. Unless the lane has been left to the progress thread, its last run
  // has read the clock recently enough for an ACK timeout. Only a link that can lose packets needs
  // exact send times.
  if (left_to_progress_thread_ || !links_.are_lossless())
    scheduler_.context().now = platform_.now();
  scheduler_.on_post_send(qp);
  send_deferred();
  finish(qp.sq().empty());  // A request may complete at once, as on a UD QP or in ERR.
  if (is_run_due(qp)) needs_run_.store(true, std::memory_order_relaxed);
  return error;
}

// A program that only posts must still receive now and then.
bool Lane::is_run_due(const Qp& qp) {
  // By now ACKs are piling up, and a short lease may be about to expire.
  if (posts_since_run_ >= tuning::post_batch * tuning::batching_depth) return true;
  if (!network()) return false;
  const TaskContext& context = scheduler_.context();
  // No window holds back a UC or UD peer on a network. If it sends as fast as we do, our receive
  // buffer overflows unless we receive as often as we send.
  if (!is_reliable(qp.service()))
    return context.packets_sent - sent_at_last_run_ >= wire::max_send_burst;
  // On a link that makes system calls, one batch can take a good part of the lease.
  return posts_since_run_ >= tuning::post_batch &&
         context.now - last_run_ >= tuning::shortest_interval;
}

// Defers a post only if the lane is sure to run again without another call from the program. Either
// a peer on shared memory is awake, and will ring our doorbell before it sleeps. Or the program
// holds a short lease, at whose end the progress thread takes over. Renewing that costs many
// timers, so it is used only for messages of one packet.
bool Lane::defer_post(Qp& qp) {
  if (qp.state() != IBV_QPS_RTS) return false;
  const bool is_awake = !left_to_progress_thread_;
  const bool peer_will_wake_us = is_awake && scheduler_.allows_batching(qp);
  const bool is_one_packet = qp.sq()[qp.sq().tail() - 1].length <= wire::max_mtu;
  const bool may_wait =
      peer_will_wake_us || (is_one_packet && wakeups_.ask_for_short_lease() && is_awake);
  if (may_wait) scheduler_.defer_post_send(qp);
  return may_wait;
}

// An adapter reads a buffer some time after the post has returned. Under --check the lane does so
// too, so that a program which reuses the buffer at once is caught.
bool Lane::defer_for_checker(Qp& qp, SendQueue::Index first) {
  if (!take_checksums(scheduler_.context(), qp, first) || qp.state() != IBV_QPS_RTS ||
      qp.sq().size() >= tuning::batching_depth)
    return false;
  scheduler_.defer_post_send(qp);
  ++deferred_posts_;
  finish(true);
  return true;
}

void Lane::send_deferred() {
  if (std::exchange(deferred_posts_, 0) != 0) scheduler_.give_turns();
}

[[gnu::flatten]] int Lane::post_recv(Qp& qp, ibv_recv_wr* list, ibv_recv_wr*& refused) {
  std::scoped_lock lock{mutex_};
  const int error = qp.post(list, refused);
  if (error != 0) [[unlikely]]
    explain(qp, "post_recv", refused->wr_id, qp.rq().last_refusal());
  return error;
}

void Lane::explain(const Qp& qp, const char* verb, std::uint64_t wr_id, const char* reason) {
  if (ErrorObserver* observer = scheduler_.context().observer)
    observer->on_refused_post(qp, verb, wr_id, reason);
}

bool Lane::try_run(Time now) {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  return lock && run_locked(now);
}

bool Lane::run(Time now) {
  std::scoped_lock lock{mutex_};
  return run_locked(now);
}

// Packets are received before timers are checked, so an ACK that has arrived never causes a
// timeout.
[[gnu::flatten]] bool Lane::run_locked(Time now) {
  if (is_halted_.load(std::memory_order_relaxed)) [[unlikely]]
    return false;
  TaskContext& context = scheduler_.context();
  context.now = std::max(context.now, now);
  const std::uint64_t sent_before = context.packets_sent;
  const std::uint64_t acks_before = context.acks_sent;
  const bool has_received = dispatcher_.receive();
  const bool has_timer_due = scheduler_.next_deadline() <= context.now;
  scheduler_.run();
  deferred_posts_ = posts_since_run_ = 0;
  last_run_ = context.now;
  sent_at_last_run_ = context.packets_sent;
  needs_run_.store(false, std::memory_order_relaxed);

  const std::uint64_t sent = context.packets_sent - sent_before;
  // If only ACKs were built and the lane will run again soon, their doorbell can wait.
  if (sent != 0 && sent == context.acks_sent - acks_before && !left_to_progress_thread_)
    links_.publish_acks();
  const bool has_moved = has_received || sent != 0;
  if (has_moved) last_progress_ = context.now;
  finish(has_moved || has_timer_due);
  return has_moved;
}

// Sends the packets that the tasks have built, and releases the completions that waited for that.
// The program may never call again, so the progress thread is woken if it would sleep past any work
// that is left.
void Lane::finish(bool was_active) {
  TaskContext& context = scheduler_.context();
  const unsigned backlogged_before = backlogged_links_;
  backlogged_links_ = links_.flush(context.now, context.paused_qps);
  scheduler_.on_links_transmitted(backlogged_links_);

  if (was_active || backlogged_before != backlogged_links_) {
    activity_.store(activity() + 1, std::memory_order_relaxed);
    wakeups_.wake_sleepers();
  }
  if (!left_to_progress_thread_) return;
  if (std::min(scheduler_.next_deadline(), links_.deadline()) < left_to_progress_thread_->until ||
      (has_work() && !left_to_progress_thread_->expects_work)) {
    left_to_progress_thread_.reset();
    wakeups_.progress_thread.set();
  }
}

// The update may have opened a socket, which has timers that the progress thread does not know of.
void Lane::finish_update() {
  if (network() && std::exchange(left_to_progress_thread_, std::nullopt))
    wakeups_.progress_thread.set();
  finish(true);
}

Time Lane::prepare_to_sleep(Doorbell doorbell, Time now) {
  std::scoped_lock lock{mutex_};
  return links_due(doorbell, now);
}

Time Lane::leave_to_progress_thread(Time now) {
  std::scoped_lock lock{mutex_};
  const Time due = std::min(links_due(Doorbell::socket, now), scheduler_.next_deadline());
  left_to_progress_thread_ = {due, has_work()};
  return due;
}

Time Lane::links_due(Doorbell doorbell, Time now) {
  if (deferred_posts_ != 0) return now;
  const Time due = links_.prepare_to_sleep(doorbell, now);
  if (!has_work()) return due;
  return std::min(due, now + std::clamp(now - last_progress_, tuning::shortest_interval,
                                        tuning::housekeeping_interval));
}

void Lane::take_over(bool is_polling) {
  std::scoped_lock lock{mutex_};
  left_to_progress_thread_.reset();
  links_.cancel_sleep(is_polling);
}

void Lane::stop_watching_network() {
  std::scoped_lock lock{mutex_};
  links_.network()->on_polled();
}

}  // namespace verbena
