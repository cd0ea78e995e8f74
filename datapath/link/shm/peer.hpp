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

// Another process of the fabric, or this one, as the rings to and from it know it. Any thread may
// use it.
class Peer {
 public:
  explicit Peer(fabric::ProcessId id) : id_{id} {}

  fabric::ProcessId id() const { return id_; }
  // It has ended, or has hung up on us. It stays so.
  bool is_gone() const { return is_gone_; }
  void ring(Doorbells doorbells);

 private:
  friend class PeerTable;

  const fabric::ProcessId id_;
  std::atomic<bool> is_gone_{false};
  Sync::Mutex mutex_;
  std::vector<const os::Fd*> sockets_;     // The table's. All but one are about to close.
  std::optional<FutexDoorbell> doorbell_;  // Empty until it has sent us a ring.
};

// A ring that we have sent to a peer.
struct Offer {
  explicit Offer(std::shared_ptr<Peer> to) : peer{std::move(to)} {}
  bool has_failed() const { return is_refused || peer->is_gone(); }

  const std::shared_ptr<Peer> peer;
  std::atomic<bool> is_refused{false};
};

}  // namespace verbena::shm
