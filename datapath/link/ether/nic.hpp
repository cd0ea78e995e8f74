#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "wire/address.hpp"
#include "wire/ip.hpp"

namespace verbena::ether {

// One of a NIC's packet buffers, while the link owns it.
struct Frame {
  MutableBytes bytes() const { return {data, size}; }

  void* buffer;  // The NIC's handle for the buffer, such as an mbuf.
  std::byte* data;
  std::uint16_t size;
  // This is `offloaded` if the NIC has verified the IPv4 header checksum on receive, or must fill
  // it in on transmit.
  wire::Checksum checksum;
  std::uint8_t ip_offset;  // Where the IP header starts, for the transmit checksum offload.
};

// A port that sends and receives raw Ethernet frames, up to `max_burst` in one call. It receives
// every multicast group. Its buffers become invalid when it is destroyed.
//
// `lane` names the caller, so that each lane has its own cache of buffers. Lanes may call at the
// same time, but only one may transmit on a queue at a time, and only one may receive from it.
class Nic {
 public:
  static constexpr std::size_t max_burst = 32;

  struct Traits {
    std::string_view link_name;
    wire::Mac mac{};
    std::uint32_t mtu = 0;  // The largest IP packet.
    wire::Checksum checksum = wire::Checksum::ours;
    std::uint32_t ring_size = 0;
    unsigned queues = 1;  // In each direction. A flow always arrives on the same one.
    bool has_one_peer = false;
  };

  Nic() = default;
  Nic(const Nic&) = delete;
  virtual ~Nic() = default;

  virtual const Traits& traits() const = 0;
  // Whether the port has carrier, or nothing if that is unknown. Any thread may call this.
  virtual std::optional<bool> carrier() = 0;

  // Allocates a buffer for every frame. If there are too few, it allocates none and returns false.
  [[nodiscard]] virtual bool allocate(unsigned lane, std::span<Frame> frames) = 0;
  // `transmit` returns how many leading frames the NIC has taken, and `receive` how many it has
  // filled in.
  virtual std::size_t transmit(unsigned lane, unsigned queue, std::span<const Frame> frames) = 0;
  virtual std::size_t receive(unsigned lane, unsigned queue, std::span<Frame> frames) = 0;
  virtual void release(unsigned lane, std::span<const Frame> frames) = 0;

  // A descriptor that a receive interrupt makes readable, or -1 if the NIC has none.
  virtual int interrupt_fd() const { return -1; }
  // Asks for an interrupt when the next frame arrives on any queue, and makes the descriptor
  // unreadable until then. Frames that have already arrived raise none. Returns false if the caller
  // must not rely on the interrupt.
  virtual bool request_interrupt() { return false; }
  virtual void cancel_interrupt() {}

  // Stops the port. It sends and receives nothing afterwards.
  virtual void close() = 0;
};

}  // namespace verbena::ether
