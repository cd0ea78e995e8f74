#pragma once

#include <memory>

#include "link/shm/peer.hpp"
#include "link/shm/ring.hpp"
#include "os/mapping.hpp"

namespace verbena::shm {

// The reading end of the ring from one lane of a peer.
class Inbound {
 public:
  Inbound(std::shared_ptr<Peer> writer, const os::Fd& memory, unsigned lane, std::uint32_t serial,
          bool is_lossless)
      : writer_{std::move(writer)},
        memory_{memory, least_ring_memory, ring_memory_size},
        lane_{lane},
        serial_{serial} {
    if (is_lossless) ring_.promise_no_loss();
  }
  Inbound(const Inbound&) = delete;
  ~Inbound() { ring_.close(); }

  RingReader& ring() { return ring_; }
  const Peer& writer() const { return *writer_; }
  unsigned lane() const { return lane_; }
  std::uint32_t serial() const { return serial_; }

  // Whether the ring can be dropped. Packets that a peer wrote before it closed the ring or exited
  // are still delivered first.
  bool is_finished() const { return ring_.is_broken() || (is_closed() && !ring_.has_packet()); }
  // Asks the writer to ring the doorbell for its next packet. Returns false if the reader must not
  // sleep, because a packet is waiting or the ring is closed or broken.
  bool request_doorbell(Doorbell doorbell) {
    if (!ring_.request_doorbell(doorbell) || is_closed() || ring_.is_broken()) return false;
    if (ring_.take_reminder()) writer_->ring_doorbell(Doorbell::socket);
    return true;
  }
  // Whether nothing has been read since the last call.
  bool has_been_idle() {
    return std::exchange(last_position_, ring_.position()) == ring_.position();
  }

 private:
  bool is_closed() const { return writer_->is_gone() || ring_.has_writer_closed(); }

  const std::shared_ptr<Peer> writer_;
  os::Mapping memory_;
  RingReader ring_{memory_.bytes()};
  const unsigned lane_;
  const std::uint32_t serial_;
  std::uint64_t last_position_ = 0;
};

}  // namespace verbena::shm
