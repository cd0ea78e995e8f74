#include "link/shm/outbound.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/streaming.hpp"
#include "base/tuning.hpp"
#include "link/shm/sanitizer.hpp"
#include "os/clock.hpp"

namespace verbena::shm {

Outbound::Outbound(fabric::Endpoint reader, PeerTable& peers, LinkCounters& counters)
    : Outbound{reader, peers,
               os::create_sealed_memory("verbena-ring", least_ring_memory, ring_memory_size),
               counters} {}

Outbound::Outbound(fabric::Endpoint reader, PeerTable& peers, const os::Fd& memory,
                   LinkCounters& counters)
    : reader_{reader},
      counters_{counters},
      memory_{memory, least_ring_memory, ring_memory_size},
      ring_{memory_.bytes()},
      offer_{peers.send_ring(reader, memory)} {}

Outbound::~Outbound() {
  publish();
  ring_.close();
  ring_doorbell_if_wanted();
}

std::size_t Outbound::lend(std::span<wire::Buffer> buffers, Bytes trailer) {
  if (!has_reader()) [[unlikely]] {
    // The reader is gone, so the packets are dropped. Any part of the ring can serve as scratch
    // space for the caller to write them to.
    for (wire::Buffer& buffer : buffers) buffer.data = &memory_.bytes()[ring_control_size];
    counters_.send_err += buffers.size();
    return buffers.size();
  }

  if (ring_.unpublished() >= tuning::publish_size) publish();
  if (long_bytes_ >= StorePolicy::lap_length) [[unlikely]]
    start_lap();
  std::size_t lent = 0;
  for (wire::Buffer& buffer : buffers) {
    const std::uint32_t size = buffer.size + static_cast<std::uint32_t>(trailer.size());
    const bool is_drafted = ring_.unpublished() == 0 && size <= draft_.size();
    buffer.data = ring_.claim(size);
    if (!buffer.data) break;
    if (is_drafted) {  // `publish` copies it to the place that it has claimed.
      place_of_draft_ = {buffer.data, size};
      buffer.data = draft_.data();
    }
    std::ranges::copy(trailer, buffer.data + buffer.size);
    ++lent;
    counters_.sent_bytes += buffer.size;
  }
  counters_.sent_pkts += lent;
  if (lent != 0 && buffers.front().size >= tuning::least_streamed_size)
    long_bytes_ += lent * buffers.front().size;
  return lent;
}

void Outbound::start_lap() {
  // Fence the streaming stores here, because `publish` skips the fence once the policy has switched
  // to ordinary stores.
  streaming::finish();
  stores_.on_lap(os::now());
  long_bytes_ -= StorePolicy::lap_length;
}

// A polling reader asks for no doorbell, and its program may stop polling without warning. So if
// the reader makes no progress for `unread_timeout`, we ring its doorbell unasked.
bool Outbound::publish_and_watch(Time now) {
  publish();
  if (next_check_ == never) next_check_ = now + tuning::unread_timeout;
  if (now < next_check_) return true;

  ring_doorbell_if_owed();
  const std::uint64_t consumed = ring_.consumed();
  if (consumed == ring_.position() || is_closed()) {
    next_check_ = never;
    has_rung_ = false;
    return false;
  }
  if (std::exchange(consumed_at_last_check_, consumed) != consumed)
    has_rung_ = false;
  else if (!has_rung_)
    ring_doorbell(Doorbell::socket);
  next_check_ = now + tuning::unread_timeout;
  return true;
}

bool Outbound::is_unread_by_live_peer(std::uint64_t position) {
  return ring_.consumed() < position && !is_closed();
}

bool Outbound::is_closed() {
  if (offer_ && (offer_->has_failed() || ring_.has_reader_closed())) offer_.reset();
  return !has_reader();
}

void Outbound::publish() {
  if (publish_records(std::memory_order_seq_cst)) ring_doorbell_if_wanted();
}

void Outbound::publish_acks() {
  if (!publish_records(std::memory_order_release)) return;
  owes_doorbell_ = true;
  if (!ring_.wants_doorbell()) return;
  if (ring_.is_reader_on_this_core())
    next_check_ = never;  // Delay the doorbell, and restart the unread timeout.
  else
    ring_doorbell_if_wanted();
}

void Outbound::ring_doorbell_if_owed() {
  if (!owes_doorbell_) return;
  owes_doorbell_ = false;
  // The atomic exchange provides the full fence that `publish_acks` left out.
  ring_doorbell(ring_.take_doorbells());
}

// Makes the lent packets visible to the reader. Returns false if there were none.
bool Outbound::publish_records(std::memory_order order) {
  if (ring_.unpublished() == 0) return false;
  if (stores_.streams()) [[unlikely]]
    streaming::finish();
  if (const MutableBytes place = std::exchange(place_of_draft_, {}); !place.empty())
    std::memcpy(place.data(), draft_.data(), place.size());
  before_publishing_to(reader_);
  ring_.publish(order);
  return true;
}

void Outbound::ring_doorbell_if_wanted() {
  owes_doorbell_ = false;
  if (ring_.wants_doorbell()) ring_doorbell(ring_.take_doorbells());
}

void Outbound::ring_doorbell(Doorbells doorbells) {
  if (!has_reader() || !doorbells.any()) return;
  offer_->peer->ring_doorbell(doorbells);
  has_rung_ = true;
}

}  // namespace verbena::shm
