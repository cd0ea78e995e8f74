#pragma once

#include <memory>

#include "transport/task_context.hpp"
#include "wire/path.hpp"

namespace verbena {

// The path of an unreliable service. A full link holds the sender up, as a lossless network would.
// But UC and UD promise that sends complete whatever the peer does, so after a while packets are
// dropped instead, until the link has room again.
class LossyPath final : public wire::Path {
 public:
  static constexpr Duration patience = 500ms;

  LossyPath(std::unique_ptr<wire::Path> path, World& world)
      : path_{std::move(path)}, world_{world} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override;
  void show(Bytes packet) override { path_->show(packet); }
  bool wants_streaming() const override { return path_->wants_streaming(); }
  std::uint32_t window(std::uint32_t mtu) const override { return path_->window(mtu); }

 private:
  const std::unique_ptr<wire::Path> path_;
  World& world_;
  Time give_up_at_ = never;
};

}  // namespace verbena
