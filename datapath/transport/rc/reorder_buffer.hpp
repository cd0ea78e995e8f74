#pragma once

#include <boost/intrusive/list.hpp>

#include <array>
#include <memory>

#include "transport/task_context.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Copies of the packets that have arrived behind a gap. The specification lets a QP drop them, and
// so it does when there is no room. Keeping them spares the peer from sending them again.
//
// They are checked only when their turn comes, so a key that has gone by then grants nothing.
class ReorderBuffer {
 public:
  // How many PSNs ahead a packet may be.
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
