#include "transport/changed_buffers.hpp"

#include <algorithm>

#include "base/crc32.hpp"
#include "transport/work_request.hpp"

namespace verbena {
namespace {

// Returns nothing if the data cannot be read. The request will then fail anyway.
std::optional<std::uint32_t> checksum_of(TaskContext& context, Qp& qp, SendQueue::Index index) {
  ScatterList data{context};
  if (!find_data(qp, index, data)) return std::nullopt;
  std::uint32_t crc = 0;
  for (std::uint64_t done = 0; done < data.size(); done += TaskContext::staging_size) {
    const MutableBytes piece{&context.staging[0],
                             std::min(TaskContext::staging_size, data.size() - done)};
    if (!data.gather(done, piece)) return std::nullopt;
    crc = crc32::update(crc, piece);
  }
  return crc;
}

}  // namespace

// A fenced request may send what a READ before it has yet to fetch.
bool take_checksums(TaskContext& context, Qp& qp, SendQueue::Index first) {
  if (qp.signals_all() || qp.state() > IBV_QPS_SQD) return false;
  bool is_any = false;
  for (SendQueue::Index index = first; index != qp.sq().tail(); ++index) {
    SendWqe& wqe = qp.sq()[index];
    if (wqe.signaled || wqe.is_inline || wqe.fenced || wqe.length == 0 ||
        needs_reply(wqe.operation))
      continue;
    wqe.checksum = checksum_of(context, qp, index);
    is_any = true;
  }
  return is_any;
}

void compare_checksum(TaskContext& context, Qp& qp, SendQueue::Index index) {
  SendWqe& wqe = qp.sq()[index];
  const auto now = checksum_of(context, qp, index);
  if (!now || now == wqe.checksum) return;
  wqe.checksum.reset();
  context.objects.on_changed_buffer.load()(qp.number(), wqe.wr_id);
}

}  // namespace verbena
