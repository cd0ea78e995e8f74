#include "transport/unreliable/receive_backlog.hpp"

#include <algorithm>
#include <new>

namespace verbena {
namespace {

std::size_t cost_of(const wire::Packet& packet) {
  return sizeof(ReceiveBacklog::Entry) + packet.payload.size();
}

}  // namespace

bool ReceiveBacklog::push(const wire::Packet& packet, const wire::Route& route) try {
  if (cost_of(packet) > context_.backlog_room) return false;
  Entry& entry =
      entries_.emplace_back(Entry{packet, route, {packet.payload.begin(), packet.payload.end()}});
  entry.packet.payload = entry.payload;
  context_.backlog_room -= cost_of(packet);

  wire::PausedQps& listed = context_.paused_qps;
  if (listed.size() != wire::PausedQps::static_capacity && std::ranges::count(listed, qpn_) == 0)
    listed.push_back(qpn_);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void ReceiveBacklog::pop() {
  context_.backlog_room += cost_of(front().packet);
  entries_.pop_front();
  wire::PausedQps& listed = context_.paused_qps;
  if (empty()) listed.erase(std::remove(listed.begin(), listed.end(), qpn_), listed.end());
}

void ReceiveBacklog::clear() {
  while (!empty()) pop();
}

}  // namespace verbena
