#pragma once

#include <algorithm>

#include "base/time.hpp"
#include "wire/psn.hpp"

namespace verbena {

// Estimates the round-trip time as TCP does (RFC 6298), by timing one packet at a time.
class RoundTrip {
 public:
  static constexpr Duration first_probe_timeout = 10ms;
  static constexpr Duration shortest_probe_timeout = 500us;  // Longer than a CompletionDelay.

  Duration mean() const { return mean_; }
  // If no answer has come within this time, a packet has most likely been lost.
  Duration probe_timeout() const {
    return mean_ == 0ns ? first_probe_timeout
                        : std::max(mean_ + 4 * deviation_, shortest_probe_timeout);
  }

  void on_first_sending(wire::Psn psn, Time now) {
    if (sent_at_ != never) return;
    timed_ = psn;
    sent_at_ = now;
  }

  // The sample is dropped, since an ACK could now be for either transmission (Karn's rule).
  void on_resending() { sent_at_ = never; }

  // The PSNs from `first` up to `end` have been acknowledged.
  void on_acknowledged(wire::Psn first, wire::Psn end, Time now) {
    if (sent_at_ == never || timed_.since(first) >= end.since(first)) return;
    const Duration sample = std::max(now - sent_at_, 1ns);
    sent_at_ = never;
    if (mean_ == 0ns) {
      mean_ = sample;
      deviation_ = sample / 2;
    } else {
      deviation_ += (abs(sample - mean_) - deviation_) / 4;
      mean_ += (sample - mean_) / 8;
    }
  }

 private:
  wire::Psn timed_;
  Time sent_at_ = never;
  Duration mean_{};  // 0 until the first sample.
  Duration deviation_{};
};

}  // namespace verbena
