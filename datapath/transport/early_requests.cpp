#include "transport/early_requests.hpp"

#include <algorithm>

namespace verbena {

void EarlyRequests::keep(const wire::Packet& packet, wire::Psn expected) {
  constexpr std::uint32_t farthest = 1024;
  const std::uint32_t distance = packet.bth.psn.since(expected);
  if (distance > farthest || world_.room_for_early_requests == 0) return;

  const auto before = std::find_if(kept_.rbegin(), kept_.rend(), [&](const Kept& one) {
    return one.packet.bth.psn.since(expected) <= distance;
  });
  if (before != kept_.rend() && before->packet.bth.psn == packet.bth.psn) return;

  auto* copy = new (std::nothrow) Kept;
  if (!copy) return;
  copy->packet = packet;
  copy->packet.payload = Bytes{copy->payload}.first(packet.payload.size());
  std::copy_n(packet.payload.data(), packet.payload.size(), copy->payload.data());
  if (empty()) forget_at_ = world_.now + lifetime;
  kept_.insert(before.base(), *copy);
  --world_.room_for_early_requests;
}

std::unique_ptr<EarlyRequests::Kept> EarlyRequests::take(wire::Psn expected) {
  if (deadline() <= world_.now) clear();
  while (!empty() && kept_.front().packet.bth.psn.is_behind(expected)) take_first();
  return !empty() && kept_.front().packet.bth.psn == expected ? take_first() : nullptr;
}

void EarlyRequests::clear() {
  while (!empty()) take_first();
}

std::unique_ptr<EarlyRequests::Kept> EarlyRequests::take_first() {
  std::unique_ptr<Kept> first{&kept_.front()};
  kept_.pop_front();
  ++world_.room_for_early_requests;
  return first;
}

}  // namespace verbena
