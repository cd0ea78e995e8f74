#include "link/shm/outbound.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/streaming.hpp"
#include "link/shm/rendezvous.hpp"
#include "link/shm/sanitizer.hpp"
#include "os/wait_set.hpp"

namespace verbena::shm {
namespace {

// Past this, the reader may start on a burst while we are still writing the next.
constexpr std::uint64_t publish_every = 16 << 10;

// A program never says that it has stopped polling. So when a packet lies unread this long we ring
// anyway, and then at doubling intervals.
constexpr Duration least_patience = 50us;
constexpr Duration most_patience = 100ms;

}  // namespace

Outbound::Outbound(Endpoint peer, os::Fd socket, const FabricKey& key, LinkCounters& counters)
    : Outbound{peer, std::move(socket), key,
               os::create_sealed_memory("verbena-ring", least_ring_memory, ring_memory_size),
               counters} {}

Outbound::Outbound(Endpoint peer, os::Fd socket, const FabricKey& key, const os::Fd& memory,
                   LinkCounters& counters)
    : peer_{peer},
      counters_{counters},
      memory_{memory, least_ring_memory, ring_memory_size},
      ring_{memory_.bytes()},
      socket_{std::move(socket)} {
  if (socket_ && !send_greeting(socket_, key, memory)) socket_ = {};
}

std::size_t Outbound::lend(std::span<wire::Buffer> buffers, Bytes trailer) {
  if (!socket_) [[unlikely]] {
    // Nobody reads this ring any more, so any of it will do as a place to write.
    for (wire::Buffer& buffer : buffers) buffer.data = &memory_.bytes()[ring_control_size];
    counters_.send_err += buffers.size();
    return buffers.size();
  }

  if (ring_.unpublished() >= publish_every) publish();
  if (long_bytes_ >= StorePolicy::lap_length) [[unlikely]]
    start_lap();
  std::size_t lent = 0;
  for (wire::Buffer& buffer : buffers) {
    const std::uint32_t size = buffer.size + static_cast<std::uint32_t>(trailer.size());
    const bool is_drafted = ring_.unpublished() == 0 && size <= draft_.size();
    buffer.data = ring_.claim(size);
    if (!buffer.data) break;
    if (is_drafted) place_of_draft_ = {std::exchange(buffer.data, draft_.data()), size};
    std::ranges::copy(trailer, buffer.data + buffer.size);
    ++lent;
    counters_.sent_bytes += buffer.size;
  }
  counters_.sent_pkts += lent;
  if (lent != 0 && buffers.front().size >= streaming::least_size)
    long_bytes_ += lent * buffers.front().size;
  return lent;
}

void Outbound::start_lap() {
  streaming::finish();  // `publish` would not, once the policy has changed.
  stores_.on_lap(os::now());
  long_bytes_ -= StorePolicy::lap_length;
}

bool Outbound::flush(Time now) {
  publish();
  if (next_check_ == never) {
    patience_ = least_patience;
    next_check_ = now + patience_;
  }
  if (now < next_check_) return true;

  const std::uint64_t consumed = ring_.consumed();
  const bool stalled = std::exchange(consumed_at_last_check_, consumed) == consumed;
  if (consumed == ring_.position() || !socket_) {
    next_check_ = never;
    return false;
  }
  if (stalled) wake_peer();
  patience_ = stalled ? std::min(patience_ * 2, most_patience) : least_patience;
  next_check_ = now + patience_;
  return true;
}

bool Outbound::is_unread_by_live_peer(std::uint64_t position) {
  if (ring_.consumed() >= position) return false;
  wake_peer();
  return static_cast<bool>(socket_);
}

bool Outbound::ends_in_this_process() const { return is_this_process(socket_); }

bool Outbound::is_closed() {
  wake_peer();
  return !socket_;
}

void Outbound::publish() {
  if (ring_.unpublished() == 0) return;
  if (stores_.streams()) [[unlikely]]
    streaming::finish();
  if (const MutableBytes place = std::exchange(place_of_draft_, {}); !place.empty())
    std::memcpy(place.data(), draft_.data(), place.size());
  before_publishing_to(peer_);
  if (ring_.publish()) wake_peer();
}

void Outbound::wake_peer() {
  if (socket_ && !ring_doorbell(socket_)) socket_ = {};
}

}  // namespace verbena::shm
