#include "progress/poller.hpp"

#include <bit>
#include <utility>

#include "base/tuning.hpp"

namespace verbena {

void Poller::arm(Cq& cq, bool solicited_only) {
  if (!cq.has_channel()) return;
  cq.arm(solicited_only);
  lease_.on_cq_armed();
}

// A UC or UD sender never waits for its peer. If the peer's process were waiting for this core, its
// receive buffer would overflow within one time slice. So the sender yields now and then.
void Poller::run_between_posts(Lane& lane, const Qp& qp) {
  const Time now = platform_.now();
  ThreadState& thread = platform_.this_thread();
  // Trying the lock would not do. That fails while another thread waits for it, and a loop of posts
  // can keep that thread waiting.
  if (!lane.poll(now, thread) && lane.needs_run()) lane.run(now);
  lease_.on_poll(now);
  if (!lane.network() || is_reliable(qp.service()) ||
      now < std::max(thread.sends_until, thread.no_yield_until))
    return;
  yield(thread, now);
  thread.sends_until = platform_.now() + tuning::spin_length;
}

bool Poller::run_lanes_of(const Cq& cq, ThreadState& thread) {
  // An event loop drains a CQ and then waits, and that wait runs the lanes once for all of its CQs.
  // Running them here too would receive the packets, and send the ACKs, one by one.
  if (thread.uses_events && lease_.is_for_waiting() &&
      (cq.size() != 0 || thread.has_just_completed))
    return true;

  const Time now = platform_.now();
  bool has_moved = false;
  for (unsigned lanes = cq.feeding_lanes(); lanes != 0; lanes &= lanes - 1)
    has_moved = lanes_[std::countr_zero(lanes)]->poll(now, thread) || has_moved;
  if (lease_.on_poll(now) || has_moved || cq.size() != 0) return true;

  ThreadState::IdlePolls& idle = thread.idle;
  if (now - idle.last > tuning::longest_idle_poll) idle = {.first = now};
  idle.last = now;
  if (now - idle.first > tuning::longest_lease / 2) thread.uses_events = false;
  const bool may_give_up_core = ++idle.count >= tuning::idle_polls && !thread.uses_events &&
                                !cq.is_armed() && now >= thread.awake_until;
  if (!may_give_up_core) return false;
  return yield_or_sleep(cq, thread, now);
}

// A thread may poll several CQs in turn, and must not sleep while one of them has completions. So
// it marks one CQ, and sleeps only when it comes back to that CQ with nothing completed meanwhile.
// The mark moves at doubling intervals, in case the thread never comes back.
bool Poller::yield_or_sleep(const Cq& cq, ThreadState& thread, Time now) {
  ThreadState::IdlePolls& idle = thread.idle;
  if (!platform_.is_contended(now)) return false;
  if (now >= thread.no_yield_until) {
    yield(thread, now);
    // Otherwise the program would be told that nothing has come, and might next act on a disconnect
    // that came after its completion.
    return lanes_.try_run(platform_.now());
  }
  if (idle.spin.goes_on(thread.spins, now)) return false;
  const bool is_marking = !idle.marked_cq || std::has_single_bit(idle.count);
  if (!is_marking && idle.marked_cq != &cq) return false;
  idle.marked_cq = &cq;
  const std::uint64_t activity = lanes_.activity();
  if (std::exchange(idle.activity, activity) != activity || is_marking) return false;

  lease_.sleep(activity, now);
  const Time after = platform_.now();
  if (lanes_.try_run(after) || lanes_.activity() != activity) return true;
  // The sleep has brought nothing. The thread may be waiting for something other than RDMA, so it
  // stays awake for longer each time.
  thread.time_awake =
      std::clamp(2 * thread.time_awake, tuning::longest_idle_poll, tuning::longest_lease);
  thread.awake_until = after + thread.time_awake;
  idle = {};
  return false;
}

void Poller::yield(ThreadState& thread, Time now) {
  platform_.yield();
  thread.idle = {};
  if (const Duration lost = platform_.now() - now; lost > tuning::longest_lease / 2)
    thread.no_yield_until = now + tuning::yield_penalty * lost;
}

void Poller::end_idle_polls(ThreadState& thread) {
  if (thread.idle.count == 0) return;
  thread.idle.spin.on_wait_over(thread.spins);
  thread.idle = {};
  thread.awake_until = {};
  thread.time_awake = {};
}

}  // namespace verbena
