#pragma once

#include <algorithm>
#include <cstdint>

#include "base/time.hpp"

namespace verbena {

// Decides when an owed ACK leaves. Nearly always that is at the end of the burst that asked for it.
//
// The exception is two programs that answer each other in turn. There the ACK waits briefly, and
// travels with the reply. For a SEND that spares a trip through the link, which pays unless the
// path `is_quick`. For a WRITE it does more: such programs spin on plain memory, and run our code
// only while they poll for their own WRITE's completion. So each is still polling when the reply
// comes, and no thread need be woken.
class AckTiming {
 public:
  static constexpr Duration longest_wait = 200us;
  static constexpr Duration wait_for_send = 10us;
  static constexpr std::uint32_t more_answers_for_send = 8;  // It has less to gain.

  bool is_owed() const { return due_ != never; }
  bool is_held() const { return is_owed() && due_ != Time::min(); }
  bool is_owed_for_send() const { return is_for_send_; }
  Time due() const { return due_; }

  void owe_now() { due_ = Time::min(); }
  void owe_for_write(Time now) { owe(now, longest_wait, answers_needed_); }
  void owe_for_send(Time now) {
    owe(now, wait_for_send, answers_needed_ + more_answers_for_send);
    is_for_send_ = true;
  }

  // A program with requests of its own under way may be waiting too, so no ACK is held back.
  void on_requests_under_way() {
    if (is_owed()) owe_now();
  }
  // A post calls for both. The second can wait for the clock.
  void on_post() {
    if (is_held() && answers_needed_ > 1) --answers_needed_;
    on_requests_under_way();
  }
  void on_posted_at(Time now) {
    answers_ = now < answer_expected_until_ ? std::min(answers_ + 1, most) : 0;
  }

  // If it has waited in vain, the peer may have been waiting for it, and may do so again.
  void on_sent() {
    if (is_held()) {
      answers_ = 0;
      answers_needed_ = std::min(4 * answers_needed_, most / 2);
    }
    due_ = never;
    is_for_send_ = false;
  }

 private:
  static constexpr std::uint32_t most = 2048;

  void owe(Time now, Duration wait, std::uint32_t answers_needed) {
    due_ = answers_ >= answers_needed && !is_owed() ? now + wait : Time::min();
    answer_expected_until_ = now + longest_wait;
  }

  Time due_ = never;
  bool is_for_send_ = false;
  Time answer_expected_until_ = Time::min();
  std::uint32_t answers_ = 0;  // Posts in a row that have come soon after a message.
  std::uint32_t answers_needed_ = 1;
};

}  // namespace verbena
