#include "link/shm/peer.hpp"

#include <mutex>

#include "link/shm/rendezvous.hpp"

namespace verbena::shm {

// The socket can stand in for the futex, since the peer's progress thread wakes its sleepers.
void Peer::ring(Doorbells doorbells) {
  std::scoped_lock lock{mutex_};
  if (doorbells.has(Doorbell::futex) && doorbell_) doorbell_->ring();
  if (doorbells.has(Doorbell::socket) || !doorbell_)
    for (const os::Fd* socket : sockets_) ring_doorbell(*socket);
}

}  // namespace verbena::shm
