#pragma once

#include <boost/intrusive/list.hpp>

#include <array>
#include <memory>

#include "transport/task_context.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Keeps copies of the packets that have arrived after a gap in the PSNs, so that the peer need not
// retransmit them. The specification lets a QP drop such packets, and this does so when it is full.
//
// A kept packet is checked only when its turn comes, so it cannot use a key that has gone by then.
class ReorderBuffer {
 public:
  // How far past the expected PSN a kept packet may be.
  static constexpr std::uint32_t reach = 1024;

  struct Kept : boost::intrusive::list_base_hook<> {
    wire::Packet packet;
    std::array<std::byte, wire::max_mtu> payload{};
  };

  explicit ReorderBuffer(TaskContext& context) : context_{context} {}
  ReorderBuffer(const ReorderBuffer&) = delete;
  ~ReorderBuffer() { clear(); }

  bool empty() const { return kept_.empty(); }

  void keep(const wire::Packet& packet, wire::Psn expected);
  // Drops the packets before `expected`, and returns the first that is left, or null.
  const wire::Packet* first_from(wire::Psn expected);
  std::unique_ptr<Kept> take_first();
  [[gnu::noinline]] void clear();

 private:
  TaskContext& context_;
  boost::intrusive::list<Kept> kept_;  // In PSN order.
};

}  // namespace verbena
