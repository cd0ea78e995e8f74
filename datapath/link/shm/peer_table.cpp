#include "link/shm/peer_table.hpp"

#include <boost/container/static_vector.hpp>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.hpp"
#include "os/log.hpp"
#include "os/uncancellable.hpp"

namespace verbena::shm {
namespace {

constexpr std::size_t most_unverified = 16;
constexpr std::size_t batch = 32;

}  // namespace

PeerTable::PeerTable(fabric::ProcessId id, fabric::Registry& registry, unsigned lanes,
                     bool is_lossless)
    : id_{id},
      registry_{registry},
      record_{registry, fabric::Record::Kind::ring_socket, id},
      is_lossless_{is_lossless},
      inboxes_(lanes) {
  listen();
}

void PeerTable::listen() {
  os::Fd listener = listen_at(id_);
  sockets_.add(listener.get());
  listener_ = std::move(listener);
}

bool PeerTable::may_be_member(const os::Fd& socket) const {
  return registry_.home().is_shared() || user_of(socket) == registry_.user();
}

void PeerTable::serve() {
  const os::Uncancellable uncancellable;
  std::scoped_lock lock{mutex_};
  std::array<epoll_event, batch> room;  // NOLINT(*-member-init): the kernel fills it.
  boost::container::static_vector<std::pair<int, std::uint64_t>, batch> hung_up;
  bool has_new_connections = false;
  for (const epoll_event& event : sockets_.ready(room)) {
    const int fd = event.data.fd;
    const auto found = connections_.find(fd);
    if (found == connections_.end() || !found->second.peer)
      has_new_connections = true;
    else
      answer_doorbell(found->second);
    if (found != connections_.end() && (event.events & (EPOLLHUP | EPOLLERR)) != 0)
      hung_up.emplace_back(fd, found->second.serial);
  }
  // A peer may have closed one connection because a newer one replaces it. Accept new connections
  // first, so that the peer is not taken for dead.
  if (has_new_connections || !hung_up.empty()) accept_connections();
  for (const auto& [fd, serial] : hung_up)
    if (const auto found = connections_.find(fd);
        found != connections_.end() && found->second.serial == serial)
      close(found->second);
}

// If accepting fails, a peer left in the backlog would think that we are only slow, and wait
// forever. So the listener is closed and reopened, which disconnects such peers and needs no free
// descriptor.
void PeerTable::accept_connections() try {
  for (auto next = ungreeted_.begin(); next != ungreeted_.end();) take_greeting(*next++->second);
  for (int taken = 0; listener_ && taken < SOMAXCONN; ++taken) {
    os::Fd socket = accept_peer(listener_);
    if (!socket) break;
    if (!take_greeting(add(std::move(socket)))) limit_unverified();
  }
} catch (const std::exception& error) {
  os::log(error.what());
  listener_ = {};
  listen();
}

// A connection from another user's process may belong to a fabric member whose greeting has not
// arrived yet. But connections that stay silent must not use up our descriptors. So the user who
// has the most loses the oldest, and a stranger cannot crowd out a member.
void PeerTable::limit_unverified() {
  std::map<uid_t, std::vector<Connection*>> by_user;
  std::size_t count = 0;
  for (const auto& [serial, connection] : ungreeted_) {
    const uid_t user = user_of(connection->socket);
    if (user == registry_.user()) continue;
    by_user[user].push_back(connection);
    ++count;
  }
  if (count <= most_unverified) return;
  const auto most =
      std::ranges::max_element(by_user, {}, [](const auto& user) { return user.second.size(); });
  if (Connection& oldest = *most->second.front(); !take_greeting(oldest)) close(oldest);
}

PeerTable::Connection& PeerTable::add(os::Fd socket) {
  const int fd = socket.get();
  sockets_.add(fd);
  Connection& connection = connections_[fd];
  connection = {.socket = std::move(socket), .serial = ++last_serial_};
  try {
    ungreeted_.emplace(connection.serial, &connection);
  } catch (...) {
    close(connection);
    throw;
  }
  return connection;
}

PeerTable::Entry& PeerTable::entry_of(fabric::ProcessId peer) {
  if (!peers_.contains(peer)) peers_.emplace(peer, Entry{std::make_shared<Peer>(peer)});
  return peers_.at(peer);
}

// The caller holds the peer's lock. When a process connects to itself it has both ends of the
// connection, and rings the doorbell only on the end that it opened.
void PeerTable::attach(Connection& connection, Entry& entry) {
  ungreeted_.erase(connection.serial);
  entry.connections.push_back(&connection);
  if (entry.peer->id() != id_ || connection.offer)
    entry.peer->sockets_.push_back(&connection.socket);
}

std::shared_ptr<Offer> PeerTable::send_ring(fabric::Endpoint reader, const os::Fd& ring_memory) {
  std::scoped_lock lock{mutex_};
  if (!listener_) listen();
  const fabric::ProcessId process = process_of(reader);
  os::Fd socket = connect_to(process);
  if (!socket || !may_be_member(socket)) return nullptr;
  // Anyone can take the name of a process that has ended. If the process is still in the registry
  // after we have connected, the socket is its own.
  const auto key = registry_.key_of(fabric::Record::Kind::ring_socket, process);
  if (!key) return nullptr;
  Connection& connection = add(std::move(socket));
  // Sending the greeting must be the last step that can fail. Once it is sent, the reader may close
  // other connections in favour of this one, so we must not close this one afterwards.
  try {
    connection.peer = process;
    Entry& entry = entry_of(process);
    connection.offer = std::make_shared<Offer>(entry.peer);
    // Other threads ring doorbells under this lock. Holding it keeps a doorbell from being sent
    // before the greeting.
    std::scoped_lock no_doorbell{entry.peer->mutex_};
    attach(connection, entry);
    if (send_greeting(connection.socket, *key, id_, lane_of(reader), ring_memory, doorbell_memory_))
      return connection.offer;
  } catch (...) {
    close(connection);
    throw;
  }
  close(connection);
  return nullptr;
}

void PeerTable::answer_doorbell(Connection& connection) {
  if (clear_doorbell(connection.socket)) connection.is_answered = true;
  deliver(peers_.at(*connection.peer).parked);
}

// Returns false if no greeting has arrived yet. If it returns true, the connection may have been
// closed.
bool PeerTable::take_greeting(Connection& connection) {
  try {
    const std::optional<Greeting> greeting = receive_greeting(connection.socket, record_.key());
    if (!greeting) return false;
    require(greeting->lane < inboxes_.size(), "a peer has sent a ring for an unknown lane", EPROTO);
    connection.peer = greeting->sender;
    Entry& entry = entry_of(greeting->sender);
    {
      std::scoped_lock lock{entry.peer->mutex_};
      attach(connection, entry);
      if (!entry.peer->doorbell_) entry.peer->doorbell_.emplace(greeting->doorbell_memory);
    }
    Rings ring;
    ring.emplace_back(entry.peer, greeting->ring_memory, greeting->lane,
                      static_cast<std::uint32_t>(connection.serial), is_lossless_);
    deliver(ring);
    ring_doorbell(connection.socket);
    close_surplus(entry, connection);
    return true;
  } catch (const Refusal& refusal) {
    static os::Once once;
    if (once.take()) os::log(refusal.what());
  } catch (const std::exception& error) {
    os::log(error.what());
  }
  close(connection);
  return true;
}

void PeerTable::close_surplus(Entry& entry, Connection& accepted) {
  const fabric::ProcessId peer = *accepted.peer;
  if (std::ranges::any_of(entry.connections, [&](const Connection* other) {
        return other != &accepted && (!other->offer || id_ < peer);
      }))
    return close(accepted);
  if (id_ <= peer) return;
  // The peer has the lower ID, so its connection is the one to keep. Close those of ours that it
  // has answered. The peer itself closes those that it has not accepted yet.
  for (auto next = entry.connections.begin(); next != entry.connections.end();) {
    Connection& other = **next++;
    if (other.offer && (other.is_answered |= clear_doorbell(other.socket))) close(other);
  }
}

// An unread doorbell may be lost with the socket, so the peer's parked rings are returned to their
// lanes to be polled.
void PeerTable::close(Connection& connection) {
  if (connection.offer && !connection.is_answered) connection.offer->is_refused = true;
  if (const auto found = peers_.find(connection.peer.value_or(fabric::ProcessId{}));
      found != peers_.end()) {
    Entry& entry = found->second;
    entry.connections.remove(&connection);
    {
      std::scoped_lock lock{entry.peer->mutex_};
      std::erase(entry.peer->sockets_, &connection.socket);
    }
    deliver(entry.parked);
    if (entry.connections.empty()) {
      entry.peer->is_gone_ = true;
      peers_.erase(found);
      for (Inbox& inbox : inboxes_) inbox.has_updates = true;
    }
  }
  ungreeted_.erase(connection.serial);
  const int fd = connection.socket.get();
  sockets_.remove(fd);
  connections_.erase(fd);
}

void PeerTable::deliver(Rings& rings) {
  while (!rings.empty()) {
    Inbox& inbox = inboxes_[rings.front().lane()];
    inbox.rings.splice(inbox.rings.end(), rings, rings.begin());
    inbox.has_updates = true;
  }
}

PeerTable::Rings PeerTable::collect(unsigned lane) {
  std::scoped_lock lock{mutex_};
  inboxes_[lane].has_updates = false;
  Rings rings;
  rings.swap(inboxes_[lane].rings);
  return rings;
}

// The doorbell is requested under the lock, so that `serve` cannot handle it before the ring is in
// the parked list.
void PeerTable::park(Rings& rings, Rings::iterator ring) {
  std::scoped_lock lock{mutex_};
  if (!ring->request_doorbell(Doorbell::socket)) return;
  Rings& parked = peers_.at(ring->writer().id()).parked;
  parked.splice(parked.end(), rings, ring);
}

}  // namespace verbena::shm
