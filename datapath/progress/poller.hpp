#pragma once

#include <span>

#include "objects/cq.hpp"
#include "progress/lease.hpp"

namespace verbena {

// Runs the lanes from ibv_poll_cq and ibv_post_send.
//
// Our peer is software, and needs a core. So if cores are scarce, a thread that polls in vain
// yields its core. If yielding has cost it a whole time slice, as it does beside a busy process, it
// sleeps until a packet arrives instead.
//
// A poll never sleeps if the CQ is armed or the thread uses completion events, since such a thread
// sleeps elsewhere. This is decided for each thread and not for the process, because UCX uses
// events now and then while the program polls.
class Poller {
 public:
  Poller(Lanes& lanes, Lease& lease) : lanes_{lanes}, lease_{lease} {}

  // No packets are received while the CQ already has enough completions. Otherwise a fast sender
  // would use up the receives before the program could post them again.
  template <class Out>
  int poll(Cq& cq, std::span<Out> out) {
    ThreadState& thread = platform_.this_thread();
    if (cq.size() >= out.size() || run_lanes_of(cq, thread)) end_idle_polls(thread);
    const int count = cq.poll(out);
    thread.has_just_completed = count > 0;
    return count;
  }
  // A long run of posts also runs the lane, or their ACKs would have to wake the progress thread.
  int post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused, Posting posting) {
    Lane& lane = *lanes_[qp.lane()];
    const int error = lane.post_send(qp, list, refused, posting);
    lease_.on_post();
    if (lane.needs_run()) [[unlikely]]
      run_between_posts(lane, qp);
    return error;
  }
  void arm(Cq& cq, bool solicited_only);

 private:
  [[gnu::noinline]] void run_between_posts(Lane& lane, const Qp& qp);
  // Returns false if the poll has found nothing new.
  bool run_lanes_of(const Cq& cq, ThreadState& thread);
  [[gnu::noinline]] bool yield_or_sleep(const Cq& cq, ThreadState& thread, Time now);
  void yield(ThreadState& thread, Time now);
  static void end_idle_polls(ThreadState& thread);

  Lanes& lanes_;
  Lease& lease_;
  Platform& platform_ = lanes_.platform();
};

}  // namespace verbena
