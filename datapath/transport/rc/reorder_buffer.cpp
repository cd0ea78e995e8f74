#include "transport/rc/reorder_buffer.hpp"

#include <algorithm>

namespace verbena {

void ReorderBuffer::keep(const wire::Packet& packet, wire::Psn expected) {
  const std::uint32_t distance = packet.bth.psn.since(expected);
  if (distance > reach || context_.reorder_room == 0) return;

  first_from(expected);
  const auto before = std::find_if(kept_.rbegin(), kept_.rend(), [&](const Kept& one) {
    return one.packet.bth.psn.since(expected) <= distance;
  });
  if (before != kept_.rend() && before->packet.bth.psn == packet.bth.psn) return;

  auto* copy = new (std::nothrow) Kept;
  if (!copy) return;
  copy->packet = packet;
  copy->packet.payload = Bytes{copy->payload}.first(packet.payload.size());
  std::copy_n(packet.payload.data(), packet.payload.size(), copy->payload.data());
  kept_.insert(before.base(), *copy);
  --context_.reorder_room;
}

const wire::Packet* ReorderBuffer::first_from(wire::Psn expected) {
  while (!empty() && kept_.front().packet.bth.psn.is_behind(expected)) take_first();
  return empty() ? nullptr : &kept_.front().packet;
}

void ReorderBuffer::clear() {
  while (!empty()) take_first();
}

std::unique_ptr<ReorderBuffer::Kept> ReorderBuffer::take_first() {
  std::unique_ptr<Kept> first{&kept_.front()};
  kept_.pop_front();
  ++context_.reorder_room;
  return first;
}

}  // namespace verbena
