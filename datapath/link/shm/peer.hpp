#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "base/sync.hpp"
#include "fabric/version.hpp"
#include "link/shm/futex_doorbell.hpp"
#include "link/shm/ring.hpp"

namespace verbena::shm {

// The state that all rings to and from one process share. That process may be this one. The class
// is thread-safe.
class Peer {
 public:
  explicit Peer(fabric::ProcessId id) : id_{id} {}

  fabric::ProcessId id() const { return id_; }
  // Whether the process has exited or closed its connections to us. Once true, this stays true.
  bool is_gone() const { return is_gone_; }
  void ring_doorbell(Doorbells doorbells);

 private:
  friend class PeerTable;

  const fabric::ProcessId id_;
  std::atomic<bool> is_gone_{false};
  Sync::Mutex mutex_;
  // The PeerTable owns these sockets. If there are several, all but one are about to be closed.
  std::vector<const os::Fd*> sockets_;
  // Empty until the peer's first greeting has brought the futex's memory.
  std::optional<FutexDoorbell> doorbell_;
};

// Tracks whether a peer has accepted a ring that we sent it.
struct Offer {
  explicit Offer(std::shared_ptr<Peer> to) : peer{std::move(to)} {}
  bool has_failed() const { return is_refused || peer->is_gone(); }

  const std::shared_ptr<Peer> peer;
  std::atomic<bool> is_refused{false};
};

}  // namespace verbena::shm
