#include "transport/unreliable/lossy_path.hpp"

namespace verbena {

std::size_t LossyPath::lend(std::span<wire::Buffer> buffers) {
  if (const std::size_t lent = path_->lend(buffers)) {
    give_up_at_ = never;
    return lent;
  }
  if (give_up_at_ == never) give_up_at_ = world_.now + patience;
  if (world_.now < give_up_at_) return 0;

  for (wire::Buffer& buffer : buffers) buffer.data = &world_.waste[0];
  world_.counters.abandoned_pkts += buffers.size();
  return buffers.size();
}

}  // namespace verbena
