#include "transport/unreliable/lossy_path.hpp"

namespace verbena {

std::size_t LossyPath::lend(std::span<wire::Buffer> buffers) {
  if (const std::size_t lent = ForwardingPath::lend(buffers)) {
    give_up_at_ = never;
    return lent;
  }
  if (give_up_at_ == never) give_up_at_ = context_.now + drop_after;
  if (context_.now < give_up_at_) return 0;

  for (wire::Buffer& buffer : buffers) buffer.data = &context_.discard_buffer[0];
  context_.counters.abandoned_pkts += buffers.size();
  return buffers.size();
}

}  // namespace verbena
