#pragma once

#include <algorithm>
#include <cstdint>

#include "base/tuning.hpp"
#include "wire/psn.hpp"

namespace verbena {

// Delays a WRITE's completion during a ping-pong of WRITEs, as in ib_write_lat. Each program there
// waits for the peer's WRITE by spinning on plain memory, and calls us only while it polls for its
// own WRITE's completion. If that completion is delayed until the peer's WRITE arrives, the polling
// thread handles that WRITE, and the progress thread need not be woken.
//
// The requester already has the ACK, so the delay harms nobody if either side dies.
class CompletionDelay {
 public:
  bool is_wanted() const { return awaits_the_peer_ && answers_ >= answers_needed_; }
  bool is_running() const { return due_ != never; }
  Time deadline() const { return due_; }

  void on_post(Time now) {
    answers_ =
        now < answer_expected_until_ ? std::min(answers_ + 1, tuning::most_answers_needed) : 0;
    awaits_the_peer_ = true;
  }
  void on_request(bool is_write, Time now) {
    answer_expected_until_ = is_write ? now + tuning::completion_delay : Time::min();
    awaits_the_peer_ = false;
    if (is_running() && answers_needed_ > 1) --answers_needed_;
  }
  // The delay has run out, perhaps because the peer was waiting for our program. So more ping-pongs
  // must be seen before the next delay.
  void on_deadline() {
    answers_ = 0;
    answers_needed_ = std::min(4 * answers_needed_, tuning::most_answers_needed);
  }

  void start(wire::Psn acknowledged, Time now) {
    acknowledged_ = acknowledged;
    due_ = now + tuning::completion_delay;
  }
  // Returns the PSN of the ACK that was put aside.
  wire::Psn stop() {
    due_ = never;
    return acknowledged_;
  }

 private:
  wire::Psn acknowledged_;
  Time due_ = never;
  Time answer_expected_until_ = Time::min();
  bool awaits_the_peer_ = false;
  std::uint32_t answers_ = 0;  // Posts in a row that have come soon after a WRITE of the peer's.
  std::uint32_t answers_needed_ = 1;
};

}  // namespace verbena
