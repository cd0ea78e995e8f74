#pragma once

#include "base/time.hpp"

namespace verbena {

// Decides when an owed ACK leaves. Nearly always that is at the end of the burst that asked for it.
//
// The exception is two programs that WRITE to each other in turn and spin on plain memory. The
// only time they run our code is while they poll for their own WRITE's completion. If its ACK
// travels behind the reply, each is still polling when that reply comes, and no thread need be
// woken to place it. So once a program has been seen to answer a WRITE, the next ACK waits briefly.
class AckTiming {
 public:
  static constexpr Duration longest_wait = 200us;

  bool is_owed() const { return due_ != never; }
  Time due() const { return due_; }

  void owe_now() { due_ = Time::min(); }

  void owe_for_write(Time now) {
    due_ = answers_writes_ && !is_owed() ? now + longest_wait : Time::min();
    answer_expected_until_ = now + longest_wait;
  }

  // A program with requests of its own under way may be waiting too, so no ACK is held back.
  void on_requests_under_way(Time now, bool just_posted) {
    if (just_posted) answers_writes_ = now < answer_expected_until_;
    if (is_owed()) owe_now();
  }

  void on_sent() {
    if (due_ != Time::min()) answers_writes_ = false;  // It waited in vain.
    due_ = never;
  }

 private:
  Time due_ = never;
  Time answer_expected_until_ = Time::min();
  bool answers_writes_ = false;
};

}  // namespace verbena
