#pragma once

#include <bit>
#include <cstdint>

#include "base/streaming.hpp"
#include "base/tuning.hpp"
#include "memory/scatter_list.hpp"
#include "transport/qp_tasks.hpp"
#include "wire/headers.hpp"

namespace verbena {

// Even an empty message takes a packet. An MTU is a power of two, which spares a division.
constexpr std::uint32_t packet_count(std::uint32_t length, std::uint32_t mtu) {
  return length == 0 ? 1 : ((length - 1) >> std::countr_zero(mtu)) + 1;
}

inline bool wants_streaming(const wire::Path& path, std::size_t payload_size) {
  return payload_size >= tuning::least_streamed_size && path.traits().wants_streaming;
}

// A SEND, WRITE or READ response, to be cut into packets. Any packet follows from its index alone,
// so sending again needs no saved state.
struct Message {
  wire::Operation operation{};
  wire::Extra extra = wire::Extra::none;
  std::uint32_t length = 0;
  // As for its first packet, except that `solicited` and `ack_request` apply to its last.
  wire::Headers headers;
  // If not 0, a power of two: within the message, one packet in so many asks for an ACK as well,
  // and so does the last of a burst.
  std::uint32_t ack_interval = 0;
};

// With no packets and no fault, the link is full.
struct SendResult {
  std::uint32_t packets = 0;
  TransportError error = TransportError::none;
};

// Sends up to `count` packets from packet `index` on, in one burst. If `data` has a hole there, it
// sends nothing and finds a bad send buffer. It uses up the message's BTH.
SendResult send_burst(QpTasks& tasks, wire::Path& path, Message& message, const ScatterList& data,
                      std::uint32_t index, std::uint32_t count);

// Sends a packet that has no payload. False if the link is full.
bool send_headers(QpTasks& tasks, const wire::Headers& headers);

}  // namespace verbena
