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

// This process's connections to the others on its host, for all of its lanes. Its lock is taken
// after a lane's.
//
// Each ring arrives on a connection of its own, and the reader rings once to say that it has the
// ring. Two processes then keep only one of their connections, for doorbells and to see each other
// die: the first that the one with the lower ID has opened, or else the first of the other's. The
// surplus is closed by whoever accepts a connection, and only when the one that stays exists. So a
// peer is gone when its last connection is, and none waits to be accepted.
class PeerTable {
 public:
  using Rings = std::list<Inbound>;

  // It `is_lossless` unless the process injects faults.
  PeerTable(fabric::ProcessId id, const fabric::Registry& registry, unsigned lanes,
            bool is_lossless);
  PeerTable(const PeerTable&) = delete;

  fabric::ProcessId id() const { return id_; }
  const FutexDoorbell& doorbell() const { return doorbell_; }

  // Readable when a peer connects, rings or leaves. The lanes must be run after `serve`.
  int fd() const { return sockets_.fd(); }
  void serve();

  // Null if nobody listens there.
  std::shared_ptr<Offer> send_ring(fabric::Endpoint reader, const os::Fd& ring_memory);

  // Whether a lane has rings to collect, or some peer has gone. It takes no lock.
  bool has_news_for(unsigned lane) const { return inboxes_[lane].has_news.load(); }
  Rings collect(unsigned lane);
  // Takes an idle ring out of `rings`, unless a packet has just come. The lane need not poll it,
  // and gets it back when its writer rings or leaves.
  void park(Rings& rings, Rings::iterator ring);

 private:
  struct Connection {
    os::Fd socket;
    std::optional<fabric::ProcessId> peer;  // Empty until its greeting has come.
    std::shared_ptr<Offer> offer;           // Only if we have opened it.
    bool is_answered = false;
    std::uint64_t serial = 0;
  };
  struct Entry {
    std::shared_ptr<Peer> peer;
    std::list<Connection*> connections;
    Rings parked;
  };
  struct Inbox {
    Sync::Atomic<bool> has_news{false};
    Rings rings;
  };

  void listen();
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
  const uid_t user_;
  const fabric::FabricKey key_;
  const bool is_lossless_;
  const os::Fd doorbell_memory_ = FutexDoorbell::create_memory();
  const FutexDoorbell doorbell_{doorbell_memory_};
  const os::Epoll sockets_;

  Sync::Mutex mutex_;
  os::Fd listener_;                                 // Empty if it could not be opened again.
  std::map<int, Connection> connections_;           // By descriptor.
  std::map<std::uint64_t, Connection*> ungreeted_;  // By serial number, so the oldest is first.
  std::map<fabric::ProcessId, Entry> peers_;
  std::vector<Inbox> inboxes_;
  std::uint64_t last_serial_ = 0;
};

}  // namespace verbena::shm
