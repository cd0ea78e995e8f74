#include "link/shm/peer.hpp"

#include <mutex>

#include "link/shm/rendezvous.hpp"

namespace verbena::shm {

// If we do not have the peer's futex yet, the socket is rung instead. That works because the peer's
// progress thread then wakes its sleeping threads.
void Peer::ring_doorbell(Doorbells doorbells) {
  std::scoped_lock lock{mutex_};
  if (doorbells.has(Doorbell::futex) && doorbell_) doorbell_->ring();
  if (doorbells.has(Doorbell::socket) || !doorbell_)
    for (const os::Fd* socket : sockets_) shm::ring_doorbell(*socket);
}

}  // namespace verbena::shm
