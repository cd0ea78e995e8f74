#pragma once

#include <boost/intrusive/list.hpp>

#include <array>
#include <memory>

#include "transport/world.hpp"
#include "wire/packet.hpp"

namespace verbena {

// Copies of the requests that have arrived behind a gap. The specification lets a responder drop
// them, and so it does when there is no room. Kept, they spare the peer sending them again.
//
// They are checked only when their turn comes, so a key that has gone by then grants nothing.
class EarlyRequests {
 public:
  // They are forgotten after this, since one may be the ghost of an older connection.
  static constexpr Duration lifetime = 100ms;

  struct Kept : boost::intrusive::list_base_hook<> {
    wire::Packet packet;
    std::array<std::byte, wire::max_mtu> payload{};
  };

  explicit EarlyRequests(World& world) : world_{world} {}
  EarlyRequests(const EarlyRequests&) = delete;
  ~EarlyRequests() { clear(); }

  bool empty() const { return kept_.empty(); }
  Time deadline() const { return empty() ? never : forget_at_; }

  void keep(const wire::Packet& packet, wire::Psn expected);
  // The request that has the `expected` PSN, or null. Those before it are dropped.
  std::unique_ptr<Kept> take(wire::Psn expected);
  [[gnu::noinline]] void clear();

 private:
  std::unique_ptr<Kept> take_first();

  World& world_;
  boost::intrusive::list<Kept> kept_;  // In PSN order.
  Time forget_at_ = never;
};

}  // namespace verbena
