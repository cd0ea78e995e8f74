#pragma once

#include <array>

#include "link/ether/frame_headers.hpp"

namespace verbena::ether {

// Writes the Ethernet, IP and UDP headers of one path's frames.
class HeaderBuilder {
 public:
  // `nic_checksum` says who computes the checksum of an IPv4 header.
  HeaderBuilder(const wire::Ethernet& ethernet, const wire::Envelope& envelope,
                wire::Checksum nic_checksum);

  void set_destination(const wire::Mac& mac);
  // Makes `frame` ready for a packet of `packet_size` bytes, and returns the headers that it got.
  const FrameHeaders& start_frame(Frame& frame, std::uint32_t packet_size);

 private:
  [[gnu::noinline]] FrameHeaders build(std::uint16_t frame_size) const;

  wire::Ethernet ethernet_;
  const wire::Envelope envelope_;
  const wire::Checksum checksum_;
  const std::uint16_t size_;
  // Most connections alternate between two sizes, such as those of a request and an ACK.
  std::array<FrameHeaders, 2> recent_;
  unsigned last_used_ = 0;
};

}  // namespace verbena::ether
