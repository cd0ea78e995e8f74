#include "link/ether/header_builder.hpp"

namespace verbena::ether {

HeaderBuilder::HeaderBuilder(const wire::Ethernet& ethernet, const wire::Envelope& envelope,
                             wire::Checksum nic_checksum)
    : ethernet_{ethernet},
      envelope_{envelope},
      checksum_{envelope.route.source.is_ipv4() ? nic_checksum : wire::Checksum::ours},
      size_{static_cast<std::uint16_t>(ethernet.size() + envelope.size())} {}

void HeaderBuilder::set_destination(const wire::Mac& mac) {
  if (mac == ethernet_.destination) return;
  ethernet_.destination = mac;
  recent_ = {};
}

const FrameHeaders& HeaderBuilder::start_frame(Frame& frame, std::uint32_t packet_size) {
  frame.size = static_cast<std::uint16_t>(size_ + packet_size + wire::icrc_size);
  frame.checksum = checksum_;
  frame.ip_offset = static_cast<std::uint8_t>(ethernet_.size());
  if (recent_[last_used_].frame_size != frame.size) last_used_ = 1 - last_used_;
  FrameHeaders& headers = recent_[last_used_];
  if (headers.frame_size != frame.size) headers = build(frame.size);
  headers.copy_to(frame);
  return headers;
}

FrameHeaders HeaderBuilder::build(std::uint16_t frame_size) const {
  const std::size_t payload_size = frame_size - size_;
  FrameHeaders headers{
      .size = size_, .frame_size = frame_size, .seed = icrc_seed(envelope_, payload_size)};
  build_ethernet(ethernet_, headers.bytes.data());
  build_envelope(envelope_, payload_size, &headers.bytes[ethernet_.size()], checksum_);
  return headers;
}

}  // namespace verbena::ether
