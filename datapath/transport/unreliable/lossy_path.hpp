#pragma once

#include <memory>

#include "transport/task_context.hpp"
#include "wire/path.hpp"

namespace verbena {

// The path of a UC or UD QP. A full link makes the sender wait, as a lossless network would. But
// these services promise that sends complete whatever the peer does. So after `drop_after`, packets
// are dropped until the link has room again.
class LossyPath final : public wire::ForwardingPath {
 public:
  static constexpr Duration drop_after = 500ms;

  LossyPath(std::unique_ptr<wire::Path> path, TaskContext& context)
      : ForwardingPath{std::move(path)}, context_{context} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override;
  // An unreliable requester waits for no ACK, and so reads no receipt.
  void leave_receipt(wire::Qpn /*responder*/, wire::Psn /*psn*/) override {}

 private:
  TaskContext& context_;
  Time give_up_at_ = never;
};

}  // namespace verbena
