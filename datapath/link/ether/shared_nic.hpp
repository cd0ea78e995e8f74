#pragma once

#include <boost/lockfree/spsc_queue.hpp>

#include <array>
#include <atomic>
#include <memory>

#include "base/limits.hpp"
#include "link/ether/nic.hpp"
#include "os/thread.hpp"

namespace verbena::ether {

// Shares one NIC among the lanes. Each lane transmits on a queue of its own, if there are enough.
//
// The NIC chooses a frame's receive queue without knowing its QP. So whichever lane reads a queue
// sorts its frames into rings, one from each queue to each lane. A flow always takes the same ring,
// and so stays in order. A lane reads its own queue, and any other that has had frames for it, so
// it never waits for a lane that nobody polls.
//
// Each call is made under the lock of the `lane` that it names.
class SharedNic {
 public:
  explicit SharedNic(std::unique_ptr<Nic> nic);

  // These need no lock.
  const Nic::Traits& traits() const { return traits_; }
  std::optional<bool> carrier() const { return nic_->carrier(); }
  int interrupt_fd() const { return nic_->interrupt_fd(); }

  // The lane gets the frames for this block of QP numbers. The first lane gets all others.
  void steer(std::uint32_t block, unsigned lane) {
    lane_of_block_[block] = static_cast<std::uint8_t>(lane);
  }
  // The lane also gets a copy of each frame that is for no one QP, such as ARP and multicast.
  void subscribe(unsigned lane) { subscribers_ |= 1U << lane; }

  // As the Nic functions of the same names.
  [[nodiscard]] bool allocate(unsigned lane, std::span<Frame> frames) {
    return nic_->allocate(lane, frames);
  }
  std::size_t transmit(unsigned lane, std::span<const Frame> frames);
  std::size_t receive(unsigned lane, std::span<Frame> frames);
  void release(unsigned lane, std::span<const Frame> frames) { nic_->release(lane, frames); }

  enum class Wakeup : std::uint8_t { now, by_timer, by_interrupt };
  // Says how a lane that is about to sleep learns of its next frame. All lanes prepare together,
  // starting with the first, which asks for the interrupt.
  Wakeup prepare_to_sleep(unsigned lane);
  void cancel_sleep(unsigned lane);
  // The NIC is closed once every lane has called this.
  void leave();

 private:
  static constexpr std::size_t cache_line = 64;
  using Ring =
      boost::lockfree::spsc_queue<Frame, boost::lockfree::capacity<4 * Nic::max_burst - 1>>;

  struct Queue {
    alignas(cache_line) os::FairTryMutex transmitting;
    alignas(cache_line) os::FairTryMutex receiving;
    // The last burst. What a full ring has refused stays here, and holds up the queue, so that no
    // frame is lost or overtaken.
    std::array<Frame, Nic::max_burst> burst{};
    std::span<const Frame> unsorted;
    alignas(cache_line) std::array<Ring, lane_count> to_lane;
  };
  struct alignas(cache_line) Reader {
    unsigned queues = 0;  // A bit for each queue that the lane reads.
    unsigned next = 0;    // The queues take turns, so that a busy one cannot starve the rest.
  };

  bool read(Queue& queue, unsigned lane);
  bool hand_over(Queue& queue, const Frame& frame, unsigned lane);
  [[gnu::noinline]] bool hand_to_all(Queue& queue, const Frame& frame, unsigned lane);
  bool has_frames(unsigned lane);

  const std::unique_ptr<Nic> nic_;
  const Nic::Traits traits_ = nic_->traits();
  std::array<Queue, lane_count> queues_;
  std::array<Reader, lane_count> readers_;
  std::atomic<unsigned> subscribers_{0};  // A bit for each lane.
  std::atomic<bool> awaits_interrupt_{false};
  std::atomic<unsigned> lanes_gone_{0};
  std::array<std::atomic<std::uint8_t>, 1 << 16> lane_of_block_{};
};

}  // namespace verbena::ether
