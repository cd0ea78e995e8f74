#include "link/ether/shared_nic.hpp"

#include <algorithm>
#include <mutex>

#include "fabric/registry.hpp"
#include "wire/frame.hpp"

namespace verbena::ether {

SharedNic::SharedNic(std::unique_ptr<Nic> nic) : nic_{std::move(nic)} {
  for (unsigned queue = 0; queue < traits_.queues; ++queue) readers_[queue].queues = 1U << queue;
}

std::size_t SharedNic::transmit(unsigned lane, std::span<const Frame> frames) {
  const unsigned queue = lane % traits_.queues;
  std::scoped_lock lock{queues_[queue].transmitting};
  return nic_->transmit(lane, queue, frames);
}

std::size_t SharedNic::receive(unsigned lane, std::span<Frame> frames) {
  Reader& reader = readers_[lane];
  for (unsigned turn = 0; turn < traits_.queues; ++turn) {
    const unsigned number = reader.next;
    reader.next = number + 1 == traits_.queues ? 0 : number + 1;
    Queue& queue = queues_[number];
    Ring& ring = queue.to_lane[lane];
    if (ring.read_available() == 0 && (reader.queues >> number & 1) != 0)
      if (const std::unique_lock lock{queue.receiving, std::try_to_lock}) read(queue, lane);
    if (const std::size_t count = ring.pop(frames.data(), frames.size())) {
      reader.queues |= 1U << number;
      return count;
    }
  }
  return 0;
}

// The caller holds the queue's `receiving` lock. Returns false if the queue had no frame.
bool SharedNic::read(Queue& queue, unsigned lane) {
  const auto number = static_cast<unsigned>(&queue - queues_.data());
  if (queue.unsorted.empty())
    queue.unsorted = std::span{queue.burst}.first(nic_->receive(lane, number, queue.burst));
  if (queue.unsorted.empty()) return false;
  while (!queue.unsorted.empty() && hand_over(queue, queue.unsorted.front(), lane))
    queue.unsorted = queue.unsorted.subspan(1);
  return true;
}

bool SharedNic::hand_over(Queue& queue, const Frame& frame, unsigned lane) {
  const auto qpn = wire::peek_destination(frame.bytes());
  if (!qpn || qpn == wire::multicast_qpn) [[unlikely]]
    return hand_to_all(queue, frame, lane);
  return queue.to_lane[lane_of_block_[fabric::Registry::Block::index_of(*qpn)]].push(frame);
}

// A lane that has no room misses its copy, since these protocols may lose a frame anyway.
bool SharedNic::hand_to_all(Queue& queue, const Frame& frame, unsigned lane) {
  if (queue.to_lane.front().write_available() == 0) return false;
  const bool fits = frame.size <= traits_.mtu + wire::ethernet_size + wire::vlan_tag_size;
  for (unsigned other = 1; fits && other < lane_count; ++other) {
    Ring& ring = queue.to_lane[other];
    Frame copy{};
    if ((subscribers_ >> other & 1) == 0 || ring.write_available() == 0 ||
        !nic_->allocate(lane, {&copy, 1}))
      continue;
    copy.size = frame.size;
    copy.checksum = frame.checksum;
    std::ranges::copy(frame.bytes(), copy.data);
    ring.push(copy);
  }
  return queue.to_lane.front().push(frame);
}

bool SharedNic::has_frames(unsigned lane) {
  return std::ranges::any_of(
      queues_, [&](Queue& queue) { return queue.to_lane[lane].read_available() != 0; });
}

// A frame that came just before the request raises no interrupt, so every queue is read once more.
// If another lane has read it first, it is in a ring, where its own lane finds it as it prepares.
SharedNic::Wakeup SharedNic::prepare_to_sleep(unsigned lane) {
  if (lane == 0) awaits_interrupt_ = nic_->request_interrupt();
  if (lane == 0 && awaits_interrupt_) {
    for (Queue& queue : std::span{queues_}.first(traits_.queues)) {
      std::scoped_lock lock{queue.receiving};
      if (read(queue, lane)) return Wakeup::now;
    }
  }
  if (has_frames(lane)) return Wakeup::now;
  return awaits_interrupt_ ? Wakeup::by_interrupt : Wakeup::by_timer;
}

void SharedNic::cancel_sleep(unsigned lane) {
  if (lane == 0) nic_->cancel_interrupt();
}

void SharedNic::leave() {
  if (++lanes_gone_ == lane_count) nic_->close();
}

}  // namespace verbena::ether
