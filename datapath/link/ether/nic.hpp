#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "wire/address.hpp"
#include "wire/ip.hpp"

namespace verbena::ether {

// One of a NIC's buffers, while it is ours.
struct Frame {
  MutableBytes bytes() const { return {data, size}; }

  void* buffer;  // The NIC's own name for it.
  std::byte* data;
  std::uint16_t size;
  // Offloaded if the NIC has checked the IPv4 header's, or is to fill it in.
  wire::Checksum checksum;
  std::uint8_t ip_offset;  // For the latter.
};

// A port that moves raw Ethernet frames, up to `max_burst` in a call. It hears every multicast
// group. Its buffers end with it.
class Nic {
 public:
  static constexpr std::size_t max_burst = 32;

  struct Traits {
    std::string_view link_name;
    wire::Mac mac{};
    std::uint32_t mtu = 0;  // The largest IP packet.
    wire::Checksum checksum = wire::Checksum::ours;
    std::uint32_t ring_size = 0;
    bool has_one_peer = false;
  };

  Nic() = default;
  Nic(const Nic&) = delete;
  virtual ~Nic() = default;

  virtual const Traits& traits() const = 0;
  // Empty if it cannot tell. Any thread may ask.
  virtual std::optional<bool> carrier() = 0;

  // Gives each frame a buffer, or none of them.
  [[nodiscard]] virtual bool allocate(std::span<Frame> frames) = 0;
  // Each says how many leading frames have changed hands.
  virtual std::size_t transmit(std::span<const Frame> frames) = 0;
  virtual std::size_t receive(std::span<Frame> frames) = 0;
  virtual void release(std::span<const Frame> frames) = 0;

  // It moves nothing more.
  virtual void close() = 0;
};

}  // namespace verbena::ether
