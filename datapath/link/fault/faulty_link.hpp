#pragma once

#include <memory>
#include <vector>

#include "link/fault/fault_queue.hpp"

namespace verbena::fault {

// Stands between a lane and any link, to inject faults both ways or to cut the link off. While it
// has neither to do, packets pass untouched and uncopied.
class FaultyLink {
 public:
  FaultyLink(Link& link, const PacketFaults& faults, std::uint64_t seed);
  FaultyLink(const FaultyLink&) = delete;

  Link& link() const { return link_; }
  void set_down(bool is_down) { is_down_ = is_down; }

  // For every path of the link.
  std::unique_ptr<wire::Path> wrap(std::unique_ptr<LinkPath> path);

  // As the link's own.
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
  // Sends the delayed packets early, since they must not end with the process.
  void on_exit(Time now);

  // When the next delayed packet is due.
  Time deadline() const {
    return incoming_ ? std::min(incoming_->deadline(), next_sending_) : never;
  }

 private:
  class FaultyPath;

  // The packets on their way into one path, which they keep open.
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
  std::vector<std::byte> discard_buffer_;  // Where a packet is built while the link is down.

  FaultQueue::Randomness incoming_randomness_;
  std::optional<FaultQueue> incoming_;  // Empty if there are no faults.
  std::vector<FaultQueue::Packet> arrived_;
  std::vector<Arrival> arrivals_;

  FaultQueue::Randomness outgoing_randomness_;
  std::vector<std::shared_ptr<OutgoingQueue>> outgoing_queues_;  // Those that hold packets.
  Time next_sending_ = never;
};

}  // namespace verbena::fault
