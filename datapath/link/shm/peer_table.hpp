#pragma once

#include <list>
#include <map>
#include <memory>
#include <vector>

#include "fabric/registry.hpp"
#include "link/shm/inbound.hpp"
#include "link/shm/rendezvous.hpp"
#include "os/epoll.hpp"

namespace verbena::shm {

// Manages this process's connections to the other processes on its host, for all of its lanes. Its
// lock is taken after a lane's.
//
// Each ring arrives on a new connection, and the reader rings the doorbell once to confirm that it
// has the ring. Two processes then keep only one of their connections, to carry doorbells and to
// detect each other's exit. They keep the first one that the process with the lower ID opened, or
// else the first one that the other process opened.
//
// The process that accepts a connection closes the surplus ones, and only once the connection to
// keep exists. So a peer is gone when its last connection has closed and no other is waiting to be
// accepted.
class PeerTable {
 public:
  using Rings = std::list<Inbound>;

  // `is_lossless` is true unless this process injects packet faults.
  PeerTable(fabric::ProcessId id, fabric::Registry& registry, unsigned lanes, bool is_lossless);
  PeerTable(const PeerTable&) = delete;

  fabric::ProcessId id() const { return id_; }
  const FutexDoorbell& doorbell() const { return doorbell_; }

  // This descriptor is readable when a peer connects, rings the doorbell or disconnects. The caller
  // must then call `serve`, and after that run the lanes.
  int fd() const { return sockets_.fd(); }
  void serve();

  // Passes a new ring to `reader`. Returns null if no process listens at that endpoint.
  std::shared_ptr<Offer> send_ring(fabric::Endpoint reader, const os::Fd& ring_memory);

  // Whether the lane has rings to collect, or a peer has gone. It takes no lock.
  bool has_updates_for(unsigned lane) const { return inboxes_[lane].has_updates.load(); }
  Rings collect(unsigned lane);
  // Moves an idle ring out of `rings`, unless a packet has just arrived. The lane then need not
  // poll it, and gets it back from `collect` when the writer rings the doorbell or disconnects.
  void park(Rings& rings, Rings::iterator ring);

 private:
  struct Connection {
    os::Fd socket;
    std::optional<fabric::ProcessId> peer;  // Empty until the peer's greeting has arrived.
    std::shared_ptr<Offer> offer;           // Set only if we opened the connection.
    bool is_answered = false;
    std::uint64_t serial = 0;
  };
  struct Entry {
    std::shared_ptr<Peer> peer;
    std::list<Connection*> connections;
    Rings parked;
  };
  struct Inbox {
    Sync::Atomic<bool> has_updates{false};
    Rings rings;
  };

  void listen();
  bool may_be_member(const os::Fd& socket) const;
  void accept_connections();
  void limit_unverified();
  Connection& add(os::Fd socket);
  Entry& entry_of(fabric::ProcessId peer);
  void attach(Connection& connection, Entry& entry);
  void answer_doorbell(Connection& connection);
  bool take_greeting(Connection& connection);
  void close_surplus(Entry& entry, Connection& accepted);
  void close(Connection& connection);
  void deliver(Rings& rings);

  const fabric::ProcessId id_;
  const fabric::Registry& registry_;
  const fabric::Registry::Socket record_;
  const bool is_lossless_;
  const os::Fd doorbell_memory_ = FutexDoorbell::create_memory();
  const FutexDoorbell doorbell_{doorbell_memory_};
  const os::Epoll sockets_;

  Sync::Mutex mutex_;
  os::Fd listener_;                                 // Empty if it could not be reopened.
  std::map<int, Connection> connections_;           // By descriptor.
  std::map<std::uint64_t, Connection*> ungreeted_;  // By serial number, so the oldest is first.
  std::map<fabric::ProcessId, Entry> peers_;
  std::vector<Inbox> inboxes_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace verbena::shm
