#include "link/fault/faulty_link.hpp"

#include <algorithm>

namespace verbena::fault {

class FaultyLink::FaultyPath final : public wire::Path {
 public:
  FaultyPath(FaultyLink& link, std::unique_ptr<LinkPath> path)
      : link_{link}, path_{std::move(path)} {
    // A packet between our own QPs is struck once, as it comes in.
    if (link.incoming_ && !path_->ends_in_this_process())
      outlet_ =
          std::make_shared<Outlet>(Outlet{path_, {link.outgoing_dice_, path_->can_corrupt()}});
  }

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    if (link_.is_down_) [[unlikely]]
      return discard(buffers);
    return outlet_ ? hold(buffers) : path_->lend(buffers);
  }

  std::uint32_t window(std::uint32_t mtu) const override { return path_->window(mtu); }
  bool is_waiting_for_peer() override { return !link_.is_down_ && path_->is_waiting_for_peer(); }
  bool can_be_overrun() const override { return path_->can_be_overrun(); }
  void leave_receipt(wire::Qpn responder, wire::Psn psn) override {
    path_->leave_receipt(responder, psn);
  }
  void publish() override { path_->publish(); }
  bool lets_posts_wait() override { return !may_lose() && path_->lets_posts_wait(); }
  bool wants_streaming() const override {
    return !outlet_ && !link_.is_down_ && path_->wants_streaming();
  }
  bool may_lose() const override { return link_.incoming_ || path_->may_lose(); }

 private:
  [[gnu::noinline]] std::size_t discard(std::span<wire::Buffer> buffers) {
    for (wire::Buffer& buffer : buffers) buffer.data = link_.waste_.data();
    link_.link_.counters().port_down_pkts += buffers.size();
    return buffers.size();
  }

  [[gnu::noinline]] std::size_t hold(std::span<wire::Buffer> buffers) {
    if (outlet_->is_blocked || outlet_->packets.is_full()) return 0;
    if (outlet_->packets.empty()) link_.outlets_.push_back(outlet_);
    for (wire::Buffer& buffer : buffers)
      buffer.data = outlet_->packets.enter(buffer.size).bytes.data();
    return buffers.size();
  }

  FaultyLink& link_;
  const std::shared_ptr<LinkPath> path_;
  std::shared_ptr<Outlet> outlet_;  // Null if no fault strikes here.
};

FaultyLink::FaultyLink(Link& link, const PacketFaults& faults, std::uint64_t seed)
    : link_{link},
      faults_{faults},
      waste_(wire::max_packet_size),
      incoming_dice_{faults_, link.counters(), std::mt19937_64{seed}},
      outgoing_dice_{faults_, link.counters(), std::mt19937_64{~seed}} {
  if (faults.any()) incoming_.emplace(incoming_dice_, false);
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
      Gauntlet::Packet& copy = incoming_->enter(arrival.packet.size());
      std::copy_n(arrival.packet.data(), arrival.packet.size(), copy.bytes.data());
      copy.arrival = arrival;
    }
    link_.release();
  }
  if (!incoming_) return {};

  incoming_->strike(now);
  for (; Gauntlet::Packet* packet = incoming_->front(now); incoming_->pop()) {
    const Gauntlet::Packet& kept = arrived_.emplace_back(std::move(*packet));
    arrivals_.emplace_back(kept.arrival).packet = kept.bytes;
  }
  return arrivals_;
}

// False if some path is full.
bool FaultyLink::send_due(Time now, Time due) {
  next_sending_ = never;
  for (const auto& outlet : outlets_) {
    auto& [path, packets, is_blocked] = *outlet;
    packets.strike(now);
    is_blocked = false;
    for (; const Gauntlet::Packet* packet = packets.front(due); packets.pop()) {
      wire::Buffer buffer{.size = static_cast<std::uint32_t>(packet->bytes.size())};
      is_blocked = path->lend({&buffer, 1}) == 0;
      if (is_blocked) break;
      std::copy_n(packet->bytes.data(), buffer.size, buffer.data);
      if (packet->corruption) path->corrupt_last(*packet->corruption);
    }
    if (!is_blocked) next_sending_ = std::min(next_sending_, packets.deadline());
  }
  // A path whose owner has gone is not waited for.
  std::erase_if(outlets_, [](const auto& outlet) {
    return outlet->packets.empty() || (outlet->is_blocked && outlet.use_count() == 1);
  });
  return std::ranges::none_of(outlets_, &Outlet::is_blocked);
}

void FaultyLink::on_exit(Time now) {
  send_due(now, never);
  link_.flush(now);
  link_.on_exit();
}

}  // namespace verbena::fault
