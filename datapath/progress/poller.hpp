#pragma once

#include <span>

#include "objects/cq.hpp"
#include "progress/lease.hpp"

namespace verbena {

// Runs the lanes from the program's calls on the data path.
//
// An adapter works however hard the program spins, but our peer needs a processor. So while those
// are scarce, a thread that does nothing but poll gives up its own. Among other pollers, yielding
// is the cheapest way. But a busy process would keep the core for a whole time slice, so beside one
// the thread sleeps until a packet comes.
//
// The poll of an armed CQ never sleeps, and nor does that of a thread which uses events, since it
// has its own place for that. The test is not of the whole process, as UCX uses events now and
// then, while the program polls.
class Poller {
 public:
  Poller(Lanes& lanes, Lease& lease) : lanes_{lanes}, lease_{lease} {}

  // Takes in no packets while completions are waiting, or a fast sender would use up the receives
  // before the program had the chance to post them again.
  template <class Out>
  int poll(Cq& cq, std::span<Out> out) {
    ThreadState& thread = platform_.this_thread();
    if (cq.size() >= out.size() || run_lanes_of(cq, thread)) end_idle_polls(thread);
    const int count = cq.poll(out);
    thread.has_just_completed = count > 0;
    return count;
  }
  // A long run of posts counts as a poll, or their ACKs would have to wake the progress thread.
  int post_send(Qp& qp, ibv_send_wr* list, ibv_send_wr*& refused, Posting posting) {
    Lane& lane = *lanes_[qp.lane()];
    const int error = lane.post_send(qp, list, refused, posting);
    lease_.on_post();
    if (lane.needs_run()) [[unlikely]]
      run(lane);
    return error;
  }
  void arm(Cq& cq, bool solicited_only);

 private:
  [[gnu::noinline]] void run(Lane& lane);
  // False if there is still nothing new.
  bool run_lanes_of(const Cq& cq, ThreadState& thread);
  [[gnu::noinline]] bool on_idle_poll(const Cq& cq, ThreadState& thread, Time now);
  void yield(ThreadState& thread, Time now);
  static void end_idle_polls(ThreadState& thread);

  Lanes& lanes_;
  Lease& lease_;
  Platform& platform_ = lanes_.platform();
};

}  // namespace verbena
