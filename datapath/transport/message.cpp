#include "transport/message.hpp"

#include <algorithm>
#include <array>

#include "wire/icrc.hpp"
#include "wire/packet.hpp"

namespace verbena {
namespace {

// `last` is the index of the message's last packet.
SendResult build_packets(QpTasks& tasks, wire::Path& path, Message& message,
                         const ScatterList& data, std::uint32_t index, std::uint32_t count,
                         std::uint32_t last) {
  const std::uint32_t mtu = tasks.mtu();
  const auto opcode = [&](std::uint32_t n) {
    return opcode_for(tasks.qp.service(), message.operation, wire::position_of(n == 0, n == last),
                      n == last ? message.extra : wire::Extra::none);
  };
  const auto payload_size = [&](std::uint32_t n) {
    return std::min(mtu, message.length - n * mtu);
  };
  count = std::min<std::uint32_t>({count, last + 1 - index, wire::max_send_burst});

  // A buffer counts as sent once the link has lent it. So memory that may have been unmapped is
  // first copied aside, while we can still fail.
  ScatterList staged{tasks.context};
  if (data.may_be_unmapped()) {
    const MutableBytes copy{&tasks.context.staging[0],
                            std::min(count * mtu, message.length - index * mtu)};
    if (!data.gather(index * mtu, copy)) return {.error = TransportError::bad_send_buffer};
    staged.add({copy});
  }

  std::array<wire::Buffer, wire::max_send_burst> buffers;  // NOLINT(*-member-init): set just below.
  for (std::uint32_t i = 0; i < count; ++i)
    buffers[i] = {nullptr, packet_size(opcode(index + i), payload_size(index + i))};
  count = std::min(count, static_cast<std::uint32_t>(path.lend(std::span{buffers}.first(count))));

  const bool streams = wants_streaming(path, payload_size(index));
  wire::Headers& headers = message.headers;
  const wire::Psn first_psn = headers.bth.psn;
  const bool is_solicited = headers.bth.solicited;
  const bool wants_ack = headers.bth.ack_request;
  for (std::uint32_t i = 0; i < count; ++i) {
    const std::uint32_t n = index + i;
    const bool ack_due = message.ack_interval != 0 &&
                         (((n + 1) & (message.ack_interval - 1)) == 0 || i + 1 == count);
    headers.bth.opcode = opcode(n);
    headers.bth.psn = first_psn + n;
    headers.bth.solicited = n == last && is_solicited;
    headers.bth.ack_request = n == last ? wants_ack : ack_due;
    const MutableBytes payload = build(headers, payload_size(n), buffers[i].data);
    if (data.may_be_unmapped())
      staged.gather(i * mtu, payload);
    else if (streams)
      data.stream(n * mtu, payload);
    else if (buffers[i].icrc && data.contiguous())
      buffers[i].icrc->copy_data(payload, data.contiguous() + std::size_t{n} * mtu);
    else
      data.gather(n * mtu, payload);
    tasks.on_built(path, {buffers[i].data, buffers[i].size}, payload.size());
  }
  return {count};
}

}  // namespace

// Most messages are one packet. For that case the arguments are constants, and the compiler makes a
// copy without loops.
[[gnu::flatten]] SendResult send_burst(QpTasks& tasks, wire::Path& path, Message& message,
                                       const ScatterList& data, std::uint32_t index,
                                       std::uint32_t count) {
  const std::uint32_t last = packet_count(message.length, tasks.mtu()) - 1;
  if (last == 0) return build_packets(tasks, path, message, data, 0, 1, 0);
  return build_packets(tasks, path, message, data, index, count, last);
}

bool send_headers(QpTasks& tasks, const wire::Headers& headers) {
  wire::Buffer buffer{nullptr, packet_size(headers.bth.opcode, 0)};
  if (tasks.path->lend({&buffer, 1}) == 0) return false;
  build(headers, 0, buffer.data);
  tasks.on_built(*tasks.path, {buffer.data, buffer.size}, 0);
  return true;
}

}  // namespace verbena
