#pragma once

#include <mutex>
#include <vector>

#include "link/shm/shm_link.hpp"
#include "transport/world.hpp"
#include "wire/mad.hpp"

namespace verbena {

// What the lanes have received for the connection manager, in order.
class GsiInbox {
 public:
  struct Mail {
    std::optional<wire::Mad> mad;  // Empty if the news is that `ring` has closed.
    Arrival::Kind kind = Arrival::Kind::direct;
    wire::Route route;
    std::uint32_t ring = 0;  // 0 if it came from the network.
  };

  // Readable after `put` or `wake`, until `take`.
  int fd() const { return ready_.fd(); }
  void wake() const { ready_.set(); }
  // False if there are too many messages waiting.
  bool put(const Mail& mail);
  std::vector<Mail> take();

 private:
  os::EventFd ready_;
  Sync::Mutex mutex_;
  std::vector<Mail> waiting_;
};

// The endpoint on this host that a CM message is for, if any is alive.
shm::Endpoint addressee_of(const wire::Mad& mad, shm::Registry& registry, bool from_network);

// Takes a lane's packets that are for none of its QPs: those for QP 1, and those that the network
// has brought to the wrong process.
class Switchboard {
 public:
  // `network` may be null, and so may `inbox` if the connection manager uses another lane.
  Switchboard(shm::Registry& registry, shm::ShmLink& shm, Link* network, GsiInbox* inbox)
      : registry_{registry}, shm_{shm}, network_{network}, inbox_{inbox} {}

  // `link` is the one that brought it.
  [[gnu::noinline]] void take(const Arrival& arrival, const wire::Packet& packet, Link& link,
                              World& world);
  void on_ring_closed(std::uint32_t ring);

 private:
  void relay(const Arrival& arrival, shm::Endpoint owner, World& world);

  shm::Registry& registry_;
  shm::ShmLink& shm_;
  Link* const network_;
  GsiInbox* const inbox_;
};

}  // namespace verbena
