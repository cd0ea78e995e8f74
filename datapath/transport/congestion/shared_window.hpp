#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "base/time.hpp"
#include "wire/address.hpp"

namespace verbena {

// Counts the packets that all QPs of a lane have outstanding to one host. A thousand QPs would
// overrun that host even with the smallest window each, so they take turns.
//
// A QP's count expires unless it is renewed. Otherwise a QP whose peer has died would block the
// rest.
class SharedWindow {
 public:
  static constexpr Duration period = 20ms;

  // One QP's part of the count.
  class Share {
   public:
    explicit Share(std::shared_ptr<SharedWindow> window) : window_{std::move(window)} {}
    Share(const Share&) = delete;
    ~Share() { withdraw(); }

    void set(std::uint32_t packets, Time now) {
      if (!window_) return;
      withdraw();
      window_->turn(now);
      generation_ = window_->generation_;
      window_->packets_[generation_ % 2] += packets_ = packets;
    }

    // The sum over all QPs.
    std::uint32_t total(Time now) const {
      if (!window_) return 0;
      window_->turn(now);
      return window_->packets_[0] + window_->packets_[1];
    }

   private:
    void withdraw() {
      if (window_ && generation_ + 1 >= window_->generation_)
        window_->packets_[generation_ % 2] -= packets_;
    }

    const std::shared_ptr<SharedWindow> window_;  // Null if the link itself pushes back on senders.
    std::uint64_t generation_ = 0;
    std::uint32_t packets_ = 0;
  };

 private:
  void turn(Time now) {
    if (now < next_turn_) return;
    next_turn_ = now + period;
    packets_[++generation_ % 2] = 0;
  }

  // The counts of the current period, and of the one before.
  std::array<std::uint32_t, 2> packets_{};
  std::uint64_t generation_ = 0;
  Time next_turn_{};
};

class SharedWindows {
 public:
  std::shared_ptr<SharedWindow> to(const wire::Gid& host) {
    std::shared_ptr<SharedWindow> window = windows_[host].lock();
    if (window) return window;
    std::erase_if(windows_, [](const auto& entry) { return entry.second.expired(); });
    windows_[host] = window = std::make_shared<SharedWindow>();
    return window;
  }

 private:
  std::map<wire::Gid, std::weak_ptr<SharedWindow>> windows_;
};

}  // namespace verbena
