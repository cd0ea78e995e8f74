#include "progress/lease.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include "base/tuning.hpp"

namespace verbena {

using std::memory_order_relaxed;

Lease::Lease(Lanes& lanes, bool is_off) : lanes_{lanes}, is_off_{is_off} {
  unmuted_.add(lanes.peers().fd());
  if (lanes.network_fd() >= 0) unmuted_.add(lanes.network_fd());
}

// A program that posts many requests for each poll needs the lease for batching, and so gets it at
// once.
void Lease::count_poll(Time now) {
  const std::uint32_t count = polls() + 1;
  polls_.store(count, memory_order_relaxed);
  if ((count < tuning::polls_for_lease && !lanes_.wakeups().is_short_lease_wanted()) || is_off_)
    return;
  std::scoped_lock lock{mutex_};
  if (!is_held()) hold(now, true);
}

// Renews the lease if that is due, and runs the lanes that nobody polls. If one of those has
// traffic, it is run again at the next poll.
bool Lease::sweep(Time now) {
  next_sweep_.store(now + tuning::shortest_interval, memory_order_relaxed);
  if (now >= renew_at_.load(memory_order_relaxed)) {
    const std::unique_lock lock{mutex_, std::try_to_lock};
    if (lock && is_held()) hold(now, !has_holder_slept_);
  }
  if (!lanes_.run_neglected(now)) return false;
  next_sweep_.store(now, memory_order_relaxed);
  return true;
}

void Lease::on_cq_armed() {
  if (!is_for_waiting()) release();
}

void Lease::hold_for_waiting(Time now) {
  if (is_for_waiting() && now < renew_at_.load(memory_order_relaxed)) return;
  if (is_off_) return;
  std::scoped_lock lock{mutex_};
  hold(now, false);
}

// Takes or renews the lease. A holder that shares its core gets the longest one, since a short one
// would expire whenever it is pre-empted.
void Lease::hold(Time now, bool is_polling) {
  const bool was_held = is_held();
  const std::uint64_t activity = lanes_.activity();
  const bool has_traffic = std::exchange(activity_, activity) != activity && was_held;
  is_holder_contended_ = platform_.is_contended(now);
  const bool is_idle = is_polling && !has_traffic && !is_holder_contended_;
  if (lanes_.wakeups().take_wish_for_short_lease() || is_idle)
    length_ = shortest_;
  else if (is_holder_contended_)
    length_ = tuning::longest_lease;
  else if (has_traffic)
    lengthen();
  mute_doorbells(false);
  set_end(now, renewal_margin(is_polling));
  holder_ = &platform_.this_thread();
  has_holder_slept_ = false;
  const bool was_polling = !is_for_waiting_.exchange(!is_polling, memory_order_relaxed);
  if (!was_held) {
    is_held_ = true;
    if (lanes_.network_fd() >= 0) unmuted_.set_muted(lanes_.network_fd(), true);
  }
  if (!was_held || (is_polling && !was_polling)) lanes_.take_over(is_polling);
}

// How long before its end the lease is renewed. Where the alarm is so slow to set that even the
// shortest lease is the longest, the small margin would not leave time for that.
Duration Lease::renewal_margin(bool is_polling) const {
  const bool has_grown_fully = length_ == tuning::longest_lease && length_ > shortest_;
  return is_polling && !is_holder_contended_ && has_grown_fully ? tuning::poller_renewal_margin
                                                                : length_ / 2;
}

// Setting the alarm is slow, so one that is nearly right is left alone. Under strace or in a
// sandbox it is so slow that renewals would take most of a short lease, so the shortest lease grows
// with the measured cost.
void Lease::set_end(Time now, Duration margin) {
  const bool is_short = length_ <= shortest_;
  if (alarm_ > now + length_ || alarm_ <= now + length_ / 2) {
    const Time before = platform_.now();
    platform_.set_alarm(alarm_ = now + length_);
    const Duration cost = platform_.now() - before;
    // This takes the lesser of two measurements, as the thread may have been pre-empted in one.
    const Duration usual_cost = std::min(cost, std::exchange(last_alarm_cost_, cost));
    shortest_ = std::clamp(8 * usual_cost, tuning::shortest_lease, tuning::longest_lease);
  }
  renew_at_.store(alarm_ - margin, memory_order_relaxed);
  lanes_.wakeups().set_lease_short(is_short);
}

void Lease::release() {
  if (polls() != 0) polls_.store(0, memory_order_relaxed);
  if (!is_held()) return;
  std::scoped_lock lock{mutex_};
  if (!is_held() || (holder_ != &platform_.this_thread() && !is_for_waiting())) return;
  end();
  const Time now = platform_.now();
  if (leave_to_progress_thread(now) <= now) lanes_.wakeups().progress_thread.set();
}

// Threads that sleep on the futex have no timeout, so the end of the lease must wake them.
void Lease::end() {
  is_held_ = false;
  lanes_.wakeups().set_lease_short(false);
  is_for_waiting_.store(false, memory_order_relaxed);
  is_holder_watching_ = false;
  polls_.store(0, memory_order_relaxed);
  mute_doorbells(false);
  if (lanes_.network_fd() >= 0) unmuted_.set_muted(lanes_.network_fd(), false);
  lanes_.wakeups().wake_sleepers();
}

void Lease::sleep(std::uint64_t activity, Time now) {
  const Wakeups::Sleeper sleeper{lanes_.wakeups()};
  lanes_.wakeups().sleepers_fd() ? sleep_on_descriptors(activity, now)
                                 : sleep_on_futex(activity, now);
}

// The sleep usually has no timeout, which would cost more than all the rest. The lease's expiry
// ends it.
void Lease::sleep_on_futex(std::uint64_t activity, Time now) {
  const shm::FutexDoorbell& doorbell = lanes_.wakeups().doorbell();
  const std::uint32_t rings = doorbell.rings();
  hold_for_waiting(now);
  const Time due = lanes_.prepare_to_sleep(Doorbell::futex, now);
  if (due > now && lanes_.activity() == activity)
    platform_.wait(doorbell, rings, due < now + tuning::longest_lease ? due : never);
  std::scoped_lock lock{mutex_};
  has_holder_slept_ = true;
  if (is_held()) lanes_.take_over(false);
}

// This sleep needs a timeout, since another sleeper may clear the eventfd before we have seen it.
void Lease::sleep_on_descriptors(std::uint64_t activity, Time now) {
  const os::EventFd& wakeup = *lanes_.wakeups().sleepers_fd();
  std::array<pollfd, 3> fds{{{wakeup.fd(), POLLIN}, {-1}, {-1}}};
  Time due = now + tuning::longest_lease;
  if (!is_off_) {
    hold_for_waiting(now);
    due = std::min(due, watch_doorbells(now));
    fds[1] = {lanes_.peers().fd(), POLLIN};
    fds[2] = {lanes_.network_fd(), POLLIN};
  }
  if (due > now && lanes_.activity() == activity) platform_.wait(fds, due);
  if (fds[0].revents != 0) wakeup.clear();
  answer_doorbells();
}

Time Lease::watch_doorbells(Time now) {
  std::scoped_lock lock{mutex_};
  if (!is_held()) return now;
  mute_doorbells(true);
  is_holder_watching_ = has_holder_slept_ = true;
  const Time due = lanes_.prepare_to_sleep(Doorbell::socket, now);
  return due < alarm_ ? due : never;
}

// A peer rings only once for each request. If the lease has expired meanwhile, the doorbell is left
// for the progress thread, which then asks the peer to ring again.
void Lease::answer_doorbells() {
  std::scoped_lock lock{mutex_};
  if (!is_held()) return;
  is_holder_watching_ = false;
  lanes_.take_over(false);
  lanes_.peers().serve();
  // On a shared core the next sleep comes soon, so the doorbells stay muted until then, or until
  // the next renewal.
  if (!is_holder_contended_) mute_doorbells(false);
}

void Lease::mute_doorbells(bool is_muted) {
  if (std::exchange(are_doorbells_muted_, is_muted) != is_muted)
    unmuted_.set_muted(lanes_.peers().fd(), is_muted);
}

// A holder that is still inside one of our calls has not stopped calling, so its lease is extended.
void Lease::expire_if_due() {
  std::scoped_lock lock{mutex_};
  const Time now = platform_.now();
  if (now < alarm_) return;
  alarm_ = never;
  if (!is_held()) return;
  if (length_ < tuning::longest_lease &&
      (is_holder_watching_ || lanes_.wakeups().has_sleepers() || lanes_.is_any_in_use())) {
    lengthen();
    set_end(now, renewal_margin(false));
    lanes_.run(now);  // A batched post may have been waiting for this alarm.
    return;
  }
  length_ = shortest_;
  end();
}

bool Lease::prepare_to_sleep() {
  std::scoped_lock lock{mutex_};
  const Time now = platform_.now();
  return is_held() || leave_to_progress_thread(now) > now;
}

// While the network link's descriptor works, the kernel has to signal it for every packet.
bool Lease::prepare_to_stay_awake() {
  std::scoped_lock lock{mutex_};
  if (is_held()) return false;
  if (lanes_.network_fd() >= 0) lanes_.stop_watching_network();
  return true;
}

// An alarm that is too early is left alone: one needless wake-up is cheaper than moving it each
// time.
Time Lease::leave_to_progress_thread(Time now) {
  const Time due = lanes_.leave_to_progress_thread(now);
  if (due > now && due < alarm_) platform_.set_alarm(alarm_ = due);
  return due;
}

}  // namespace verbena
