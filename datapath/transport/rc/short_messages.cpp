#include "transport/rc/short_messages.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "transport/work_request.hpp"
#include "wire/icrc.hpp"

namespace verbena {
namespace {

// Null unless the request is a short message, and its key grants the data.
const std::byte* data_if_short(QpTasks& tasks, SendQueue::Index index) {
  SendQueue& sq = tasks.qp.sq();
  const SendWqe& wqe = sq[index];
  const bool carries_data =
      wqe.operation == wire::Operation::send || wqe.operation == wire::Operation::write;
  if (!carries_data || wqe.fenced || wqe.length > tasks.mtu()) [[unlikely]]
    return nullptr;
  if (wqe.is_inline || wqe.length == 0) return sq.inline_data(index).data();
  if (wqe.num_sge != 1) [[unlikely]]
    return nullptr;

  const ibv_sge& sge = sq.sges(index).front();
  const auto memory = tasks.context.keys.translate(tasks.qp.accessor().protection,
                                                   wire::Key{sge.lkey}, {sge.addr, sge.length}, 0);
  return memory && !memory->may_be_unmapped ? memory->bytes.data() : nullptr;
}

}  // namespace

[[gnu::flatten]] std::uint32_t send_short_messages(QpTasks& tasks, SendQueue::Index first,
                                                   std::uint32_t most, wire::Psn psn) {
  struct Short {
    const SendWqe* wqe;
    const std::byte* data;
    wire::Opcode opcode;
  };
  // NOLINTBEGIN(*-member-init): each that is read has been set.
  std::array<Short, wire::max_send_burst> messages;
  std::array<wire::Buffer, wire::max_send_burst> buffers;
  // NOLINTEND(*-member-init)

  std::uint32_t count = 0;
  for (most = std::min<std::uint32_t>(most, wire::max_send_burst); count < most; ++count) {
    const std::byte* data = data_if_short(tasks, first + count);
    if (!data) break;
    const SendWqe& wqe = tasks.qp.sq()[first + count];
    const wire::Opcode opcode =
        opcode_for(tasks.qp.service(), wqe.operation, wire::Position::only, wqe.extra);
    messages[count] = {&wqe, data, opcode};
    buffers[count] = {nullptr, packet_size(opcode, wqe.length)};
  }
  if (count == 0) return 0;

  wire::Path& path = *tasks.path;
  count = static_cast<std::uint32_t>(path.lend(std::span{buffers}.first(count)));
  for (std::uint32_t i = 0; i < count; ++i) {
    const auto& [wqe, data, opcode] = messages[i];
    wire::Headers headers = message_of(tasks, *wqe).headers;
    headers.bth.opcode = opcode;
    headers.bth.psn = psn + i;
    headers.bth.ack_request = true;
    const MutableBytes payload = build(headers, wqe->length, buffers[i].data);
    if (wants_streaming(path, payload.size())) [[unlikely]]
      streaming::copy(payload, data);
    else if (buffers[i].icrc)
      buffers[i].icrc->copy_data(payload, data);
    else
      std::memcpy(payload.data(), data, payload.size());
    tasks.on_built(path, {buffers[i].data, buffers[i].size}, payload.size());
  }
  return count;
}

}  // namespace verbena
