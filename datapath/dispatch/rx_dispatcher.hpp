#pragma once

#include "dispatch/gsi_inbox.hpp"
#include "dispatch/links.hpp"
#include "transport/scheduler.hpp"

namespace verbena {

// Returns the live endpoint on this host that a CM message is for, or `none`.
fabric::Endpoint addressee_of(const wire::Mad& mad, fabric::Registry& registry, bool from_network);

// Delivers the packets that a lane's links have received to their QPs. Packets for QP 1 go to the
// connection manager. Packets that the kernel has given to the wrong lane or process are relayed to
// the right one.
class RxDispatcher {
 public:
  // `inbox` is null if the connection manager uses another lane.
  RxDispatcher(fabric::Registry& registry, Links& links, Scheduler& scheduler, GsiInbox* inbox)
      : registry_{registry}, links_{links}, scheduler_{scheduler}, inbox_{inbox} {}

  // Receives from each link, usually one burst. Returns false if nothing has come.
  bool receive();

 private:
  // What one link has delivered in this call of `receive`.
  struct Received {
    std::size_t packets = 0;
    std::size_t messages = 0;
  };

  static bool should_go_on(const Link& link, Received received);
  bool receive_from(unsigned link_index, Received& received);
  void deliver(const Arrival& arrival, const wire::Packet& packet, unsigned link_index);
  [[gnu::noinline]] void deliver_elsewhere(const Arrival& arrival, const wire::Packet& packet,
                                           Link& link);
  void drop(const wire::Packet& packet);
  void relay(const Arrival& arrival, fabric::Endpoint owner);
  [[gnu::noinline]] void report_closed_rings();

  fabric::Registry& registry_;
  Links& links_;
  Scheduler& scheduler_;
  GsiInbox* const inbox_;
};

}  // namespace verbena
