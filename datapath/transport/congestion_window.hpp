#pragma once

#include <algorithm>
#include <cstdint>

namespace verbena {

// How many packets a requester may have under way. It starts at what the path can take from one QP.
// A loss shows that others share the path, and sending everything again would only cause the next.
class CongestionWindow {
 public:
  explicit CongestionWindow(std::uint32_t limit) : limit_{limit}, size_{limit}, threshold_{limit} {}

  std::uint32_t size() const { return size_; }

  // A packet is missing, but those behind it have arrived.
  void on_gap() { size_ = threshold_ = std::max(size_ / 2, least()); }

  void on_timeout() {
    on_gap();
    size_ = least();
  }

  // It doubles each round trip up to the threshold, and then grows by a step.
  void on_acknowledged(std::uint32_t packets) {
    if (size_ == limit_) return;
    if (size_ < threshold_) {
      size_ = std::min(size_ + packets, threshold_);
    } else if ((acknowledged_ += packets) >= size_) {
      acknowledged_ = 0;
      size_ = std::min(size_ + least(), limit_);
    }
  }

 private:
  std::uint32_t least() const { return std::min(limit_, 8U); }

  const std::uint32_t limit_;
  std::uint32_t size_;
  std::uint32_t threshold_;
  std::uint32_t acknowledged_ = 0;
};

}  // namespace verbena
