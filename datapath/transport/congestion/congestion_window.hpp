#pragma once

#include <algorithm>
#include <cstdint>

namespace verbena {

// Limits how many packets a requester may have outstanding. It starts at what the path can take
// from one QP. A loss shows that others share the path, so the window shrinks: retransmitting at
// the full rate would only cause the next loss.
class CongestionWindow {
 public:
  explicit CongestionWindow(std::uint32_t limit) : limit_{limit}, size_{limit}, threshold_{limit} {}

  std::uint32_t size() const { return size_; }
  std::uint32_t limit() const { return limit_; }

  // A queue that overflows drops several packets in a row, so a single loss shrinks the window
  // less.
  void on_single_loss(std::uint32_t in_flight) { shrink(in_flight, 7); }
  // Several packets are missing, or a switch has set ECN marks.
  void on_congestion(std::uint32_t in_flight) { shrink(in_flight, 4); }
  void on_timeout() {
    shrink(size_, 4);
    size_ = step();
  }

  // As in TCP, the window doubles each round trip up to the threshold, and then grows by one step.
  void on_acknowledged(std::uint32_t packets) {
    if (size_ == limit_) return;
    if (size_ < threshold_) {
      size_ = std::min(size_ + packets, threshold_);
    } else if ((acknowledged_ += packets) >= size_) {
      acknowledged_ = 0;
      size_ = std::min(size_ + step(), limit_);
    }
  }

 private:
  // The step is also the smallest window. It is small enough for many senders to share one
  // receiver.
  std::uint32_t step() const { return std::min(limit_, std::clamp(limit_ / 32, 2U, 8U)); }

  // The new size is based on the packets in flight, since a window that was not filled says nothing
  // about the path.
  void shrink(std::uint32_t in_flight, std::uint32_t eighths) {
    size_ = threshold_ = std::max(std::min(size_, in_flight) * eighths / 8, step());
  }

  const std::uint32_t limit_;
  std::uint32_t size_;
  std::uint32_t threshold_;
  std::uint32_t acknowledged_ = 0;
};

}  // namespace verbena
