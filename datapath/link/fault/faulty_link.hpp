#pragma once

#include <memory>
#include <vector>

#include "link/fault/fault_queue.hpp"

namespace verbena::fault {

// Wraps any link to inject faults: packet faults in both directions, or a link that is down. While
// there are none to inject, packets pass through without a copy.
class FaultyLink {
 public:
  FaultyLink(Link& link, const PacketFaults& faults, std::uint64_t seed);
  FaultyLink(const FaultyLink&) = delete;

  Link& link() const { return link_; }
  void set_down(bool is_down) { is_down_ = is_down; }

  // Every path of the link must be wrapped with this.
  std::unique_ptr<wire::Path> wrap(std::unique_ptr<LinkPath> path);

  // The next three behave like the Link methods of the same names.
  std::span<const Arrival> receive(Time now) {
    return incoming_ || is_down_ ? receive_with_faults(now) : link_.receive();
  }
  void release() {
    if (!incoming_) link_.release();
  }
  bool flush(Time now) {
    const bool all_sent = outgoing_queues_.empty() || send_due(now, now);
    return link_.flush(now) && all_sent;
  }
  // Sends the delayed packets at once, so that they are not lost when the process exits.
  void on_exit(Time now);

  // When the next delayed packet is due.
  Time deadline() const {
    return incoming_ ? std::min(incoming_->deadline(), next_sending_) : never;
  }

 private:
  class FaultyPath;

  // The outgoing packets of one path. The queue keeps the path open until they are sent.
  struct OutgoingQueue {
    std::shared_ptr<LinkPath> path;
    FaultQueue packets;
    bool is_blocked = false;
  };

  [[gnu::noinline]] std::span<const Arrival> receive_with_faults(Time now);
  [[gnu::noinline]] bool send_due(Time now, Time due);

  Link& link_;
  const PacketFaults faults_;
  bool is_down_ = false;
  // Packets are built here and dropped while the link is down.
  std::vector<std::byte> discard_buffer_;

  FaultQueue::Randomness incoming_randomness_;
  std::optional<FaultQueue> incoming_;  // Empty if there are no faults.
  std::vector<FaultQueue::Packet> arrived_;
  std::vector<Arrival> arrivals_;

  FaultQueue::Randomness outgoing_randomness_;
  // The queues that currently hold packets.
  std::vector<std::shared_ptr<OutgoingQueue>> outgoing_queues_;
  Time next_sending_ = never;
};

}  // namespace verbena::fault
