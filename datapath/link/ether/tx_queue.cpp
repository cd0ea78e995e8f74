#include "link/ether/tx_queue.hpp"

#include <algorithm>

namespace verbena::ether {
namespace {

constexpr std::size_t max_queued = 128;
// Flush after this few frames, so that they are still in the L1 cache when a software NIC copies
// them.
constexpr std::size_t flush_at = 16;

}  // namespace

TxQueue::TxQueue(SharedNic& nic, unsigned lane) : nic_{nic}, lane_{lane}, traits_{nic.traits()} {
  queue_.reserve(max_queued);
  unsealed_.reserve(max_queued);  // Lent buffers point into it, so it must not move.
}

std::span<Frame> TxQueue::append(std::size_t count) {
  if (queue_.size() + count > max_queued) return {};
  queue_.resize(queue_.size() + count);
  const std::span frames = std::span{queue_}.last(count);
  if (nic_.allocate(lane_, frames)) return frames;
  queue_.resize(queue_.size() - count);
  return {};
}

std::size_t TxQueue::lend(HeaderBuilder& builder, std::span<wire::Buffer> buffers) {
  if (queue_.size() >= flush_at) flush();
  std::span frames = append(buffers.size());
  if (frames.empty()) frames = append(1);  // A NIC that is short of buffers may still have one.

  for (std::size_t i = 0; i < frames.size(); ++i) {
    const FrameHeaders& headers = builder.start_frame(frames[i], buffers[i].size);
    const MutableBytes payload = frames[i].bytes().subspan(headers.size);
    buffers[i].data = payload.data();
    buffers[i].icrc = &unsealed_.emplace_back(headers.seed, payload).icrc;
  }
  return frames.size();
}

void TxQueue::send(const wire::Ethernet& ethernet, Bytes payload) {
  if (payload.size() > traits_.mtu) return;
  for (Frame& frame : append(1)) {
    frame.size = static_cast<std::uint16_t>(ethernet.size() + payload.size());
    build_ethernet(ethernet, frame.data);
    std::ranges::copy(payload, frame.data + ethernet.size());
  }
}

std::size_t TxQueue::flush() {
  for (auto& [icrc, corruption] : unsealed_) {
    icrc.write();
    if (corruption) wire::corrupt(icrc.payload(), *corruption);
  }
  unsealed_.clear();

  std::size_t taken = 0;
  for (std::size_t last = Nic::max_burst; last == Nic::max_burst && taken != queue_.size();) {
    const std::span rest = std::span{queue_}.subspan(taken);
    taken += last = nic_.transmit(lane_, rest.first(std::min(rest.size(), Nic::max_burst)));
  }
  queue_.erase(queue_.begin(), queue_.begin() + static_cast<std::ptrdiff_t>(taken));
  return taken;
}

}  // namespace verbena::ether
