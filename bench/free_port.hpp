#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "link/ether/nic.hpp"

namespace verbena::bench {

// Joins two ports of one thread. A frame passes from one to the other by its address, so a port
// costs next to nothing, as a NIC with DMA does.
struct Cable {
  // The size and the headroom are those of an mbuf, whose data starts on a cache line.
  struct alignas(64) Buffer {
    std::array<std::byte, 4480> bytes;
  };

  Cable() {
    for (Buffer& buffer : buffers) free.push_back({&buffer, buffer.bytes.data(), 0, {}, 0});
  }

  std::vector<Buffer> buffers{256};
  std::vector<ether::Frame> free;
  std::array<std::vector<ether::Frame>, 2> on_the_way;  // To each end.
};

class FreePort final : public ether::Nic {
 public:
  FreePort(Cable& cable, unsigned end) : cable_{cable}, end_{end} {}

  const Traits& traits() const override { return traits_; }
  std::optional<bool> carrier() override { return true; }
  void close() override {}

  bool allocate(unsigned /*lane*/, std::span<ether::Frame> frames) override {
    if (cable_.free.size() < frames.size()) return false;
    std::ranges::copy(std::span{cable_.free}.last(frames.size()), frames.begin());
    cable_.free.resize(cable_.free.size() - frames.size());
    return true;
  }
  std::size_t transmit(unsigned /*lane*/, unsigned /*queue*/,
                       std::span<const ether::Frame> frames) override {
    auto& queue = cable_.on_the_way[1 - end_];
    queue.insert(queue.end(), frames.begin(), frames.end());
    return frames.size();
  }
  std::size_t receive(unsigned /*lane*/, unsigned /*queue*/,
                      std::span<ether::Frame> frames) override {
    auto& queue = cable_.on_the_way[end_];
    const std::size_t count = std::min(frames.size(), queue.size());
    std::copy_n(queue.begin(), count, frames.begin());
    queue.erase(queue.begin(), queue.begin() + static_cast<std::ptrdiff_t>(count));
    return count;
  }
  void release(unsigned /*lane*/, std::span<const ether::Frame> frames) override {
    cable_.free.insert(cable_.free.end(), frames.begin(), frames.end());
  }

 private:
  Cable& cable_;
  const unsigned end_;
  // Like most NICs, it does the IPv4 header checksum.
  const Traits traits_{
      .link_name = "free", .mtu = 4200, .checksum = wire::Checksum::offloaded, .ring_size = 1024};
};

}  // namespace verbena::bench
