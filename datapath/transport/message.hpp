#pragma once

#include <bit>
#include <cstdint>

#include "base/streaming.hpp"
#include "base/tuning.hpp"
#include "memory/scatter_list.hpp"
#include "transport/qp_tasks.hpp"
#include "wire/headers.hpp"

namespace verbena {

// Even an empty message takes a packet. An MTU is a power of two, so a shift can divide by it.
constexpr std::uint32_t packet_count(std::uint32_t length, std::uint32_t mtu) {
  return length == 0 ? 1 : ((length - 1) >> std::countr_zero(mtu)) + 1;
}

inline bool wants_streaming(const wire::Path& path, std::size_t payload_size) {
  return payload_size >= tuning::least_streamed_size && path.traits().wants_streaming;
}

// A SEND, WRITE or READ response that is to be split into packets. Any packet can be built from its
// index alone, so a retransmission needs no saved state.
struct Message {
  wire::Operation operation{};
  wire::Extra extra = wire::Extra::none;
  std::uint32_t length = 0;
  // The headers of the first packet, except that `solicited` and `ack_request` apply to the last.
  wire::Headers headers;
  // A power of two, or 0 for none. Every packet whose number is a multiple of it requests an ACK,
  // and so does the last packet of each burst.
  std::uint32_t ack_interval = 0;
};

// If there are no packets and no error, the link is full.
struct SendResult {
  std::uint32_t packets = 0;
  TransportError error = TransportError::none;
};

// Sends up to `count` packets from packet `index` on, in one burst. If that part of `data` has been
// unmapped, it sends nothing and returns an error. It overwrites the BTH in `message`.
SendResult send_burst(QpTasks& tasks, wire::Path& path, Message& message, const ScatterList& data,
                      std::uint32_t index, std::uint32_t count);

// Sends a packet that has no payload. False if the link is full.
bool send_headers(QpTasks& tasks, const wire::Headers& headers);

}  // namespace verbena
