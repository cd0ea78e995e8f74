#include "link/fault/faulty_link.hpp"

#include <algorithm>

namespace verbena::fault {

// Wraps a path to apply the link's faults to outgoing packets.
class FaultyLink::FaultyPath final : public wire::ForwardingPath {
 public:
  FaultyPath(FaultyLink& link, const std::shared_ptr<LinkPath>& path)
      : ForwardingPath{path}, link_{link} {
    // A packet between two QPs of this process has faults applied only once, on receipt.
    if (link.incoming_ && !path->ends_in_this_process())
      outgoing_ = std::make_shared<OutgoingQueue>(
          OutgoingQueue{path, {link.outgoing_randomness_, path->can_corrupt()}});
  }

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    if (link_.is_down_) [[unlikely]]
      return discard(buffers);
    return outgoing_ ? enqueue(buffers) : ForwardingPath::lend(buffers);
  }

  wire::PathTraits traits() const override {
    wire::PathTraits traits = ForwardingPath::traits();
    traits.may_lose = traits.may_lose || link_.incoming_;
    traits.wants_streaming = traits.wants_streaming && !outgoing_ && !link_.is_down_;
    return traits;
  }
  bool is_waiting_for_peer() override {
    return !link_.is_down_ && ForwardingPath::is_waiting_for_peer();
  }
  bool allows_batching() override {
    return !traits().may_lose && ForwardingPath::allows_batching();
  }

 private:
  [[gnu::noinline]] std::size_t discard(std::span<wire::Buffer> buffers) {
    for (wire::Buffer& buffer : buffers) buffer.data = link_.discard_buffer_.data();
    link_.link_.counters().port_down_pkts += buffers.size();
    return buffers.size();
  }

  [[gnu::noinline]] std::size_t enqueue(std::span<wire::Buffer> buffers) {
    if (outgoing_->is_blocked || outgoing_->packets.is_full()) return 0;
    if (outgoing_->packets.empty()) link_.outgoing_queues_.push_back(outgoing_);
    for (wire::Buffer& buffer : buffers)
      buffer.data = outgoing_->packets.enter(buffer.size).bytes.data();
    return buffers.size();
  }

  FaultyLink& link_;
  std::shared_ptr<OutgoingQueue> outgoing_;  // Null if no faults are injected on this path.
};

FaultyLink::FaultyLink(Link& link, const PacketFaults& faults, std::uint64_t seed)
    : link_{link},
      faults_{faults},
      discard_buffer_(wire::max_packet_size),
      incoming_randomness_{faults_, link.counters(), std::mt19937_64{seed}},
      outgoing_randomness_{faults_, link.counters(), std::mt19937_64{~seed}} {
  if (faults.any()) incoming_.emplace(incoming_randomness_, false);
}

std::unique_ptr<wire::Path> FaultyLink::wrap(std::unique_ptr<LinkPath> path) {
  return std::make_unique<FaultyPath>(*this, std::move(path));
}

std::span<const Arrival> FaultyLink::receive_with_faults(Time now) {
  arrived_.clear();
  arrivals_.clear();
  for (bool takes = is_down_ || !incoming_->is_full(); takes; takes = link_.has_more()) {
    for (const Arrival& arrival : link_.receive()) {
      if (is_down_) {
        ++link_.counters().port_down_pkts;
        continue;
      }
      FaultQueue::Packet& copy = incoming_->enter(arrival.packet.size());
      std::copy_n(arrival.packet.data(), arrival.packet.size(), copy.bytes.data());
      copy.arrival = arrival;
    }
    link_.release();
  }
  if (!incoming_) return {};

  incoming_->apply(now);
  for (; FaultQueue::Packet* packet = incoming_->front(now); incoming_->pop()) {
    const FaultQueue::Packet& kept = arrived_.emplace_back(std::move(*packet));
    arrivals_.emplace_back(kept.arrival).packet = kept.bytes;
  }
  return arrivals_;
}

// Sends the queued packets that are due by `due`. Returns false if some path is full.
bool FaultyLink::send_due(Time now, Time due) {
  next_sending_ = never;
  for (const auto& queue : outgoing_queues_) {
    auto& [path, packets, is_blocked] = *queue;
    packets.apply(now);
    is_blocked = false;
    for (; const FaultQueue::Packet* packet = packets.front(due); packets.pop()) {
      wire::Buffer buffer{.size = static_cast<std::uint32_t>(packet->bytes.size())};
      is_blocked = path->lend({&buffer, 1}) == 0;
      if (is_blocked) break;
      std::copy_n(packet->bytes.data(), buffer.size, buffer.data);
      if (packet->corruption) path->corrupt_last(*packet->corruption);
    }
    if (!is_blocked) next_sending_ = std::min(next_sending_, packets.deadline());
  }
  // If a path is full and its owner has closed it, its remaining packets are dropped.
  std::erase_if(outgoing_queues_, [](const auto& queue) {
    return queue->packets.empty() || (queue->is_blocked && queue.use_count() == 1);
  });
  return std::ranges::none_of(outgoing_queues_, &OutgoingQueue::is_blocked);
}

void FaultyLink::on_exit(Time now) {
  send_due(now, never);
  link_.flush(now);
  link_.on_exit();
}

}  // namespace verbena::fault
