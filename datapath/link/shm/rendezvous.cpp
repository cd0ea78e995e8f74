#include "link/shm/rendezvous.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

#include "base/error.hpp"
#include "os/uncancellable.hpp"
#include "os/unix_socket.hpp"

namespace verbena::shm {
namespace {

os::UnixAddress address_of(fabric::ProcessId process) {
  return os::UnixAddress::abstract(
      fmt::format("verbena/{:016x}", static_cast<std::uint64_t>(process)));
}

struct GreetingMessage {
  fabric::SocketKey key{};
  fabric::ProcessId sender{};
  std::uint64_t lane = 0;
};

bool has_pending_connection(const os::Fd& listener) {
  pollfd readable{.fd = listener.get(), .events = POLLIN};
  return poll(&readable, 1, 0) == 1;
}

}  // namespace

os::Fd listen_at(fabric::ProcessId process) {
  os::Fd listener = os::unix_socket(SOCK_SEQPACKET);
  const os::UnixAddress address = address_of(process);
  os::check(bind(listener.get(), address.get(), address.size), "bind a Unix socket");
  os::check(listen(listener.get(), SOMAXCONN), "listen on a Unix socket");
  return listener;
}

os::Fd accept_peer(const os::Fd& listener) {
  os::Fd peer{accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
  // accept4 allocates a descriptor before it checks the backlog, so it can fail for lack of
  // descriptors when no peer is waiting. That is not an error.
  if (!peer && errno != EAGAIN && has_pending_connection(listener))
    os::fail("accept a peer on this host");
  return peer;
}

os::Fd connect_to(fabric::ProcessId process) {
  os::Fd peer = os::unix_socket(SOCK_SEQPACKET);
  const os::UnixAddress address = address_of(process);
  if (connect(peer.get(), address.get(), address.size) == 0) return peer;
  if (errno != ECONNREFUSED) os::fail("connect to a peer on this host");
  return {};
}

uid_t user_of(const os::Fd& peer) {
  ucred credentials{.uid = ~uid_t{}};
  socklen_t size = sizeof credentials;
  getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return credentials.uid;
}

bool send_greeting(const os::Fd& socket, const fabric::SocketKey& key, fabric::ProcessId sender,
                   unsigned lane, const os::Fd& ring_memory, const os::Fd& doorbell_memory) {
  const GreetingMessage body{key, sender, lane};
  if (os::send_message(socket, std::as_bytes(std::span{&body, 1}),
                       std::array{ring_memory.get(), doorbell_memory.get()}))
    return true;
  if (errno != EPIPE && errno != ECONNRESET) os::fail("pass a ring to a peer on this host");
  return false;
}

std::optional<Greeting> receive_greeting(const os::Fd& socket, const fabric::SocketKey& key) {
  GreetingMessage body;
  auto message = os::receive_message(socket, std::as_writable_bytes(std::span{&body, 1}));
  if (message.size <= 0) return std::nullopt;
  require(body.key == key,
          "a process of another user or fabric is turned away; to let it in, give both the same "
          "--fabric-dir FOLDER",
          EACCES);
  Greeting greeting{body.sender, static_cast<unsigned>(body.lane),
                    std::move(message.descriptors[0]), std::move(message.descriptors[1])};
  // The kernel drops a passed descriptor that it has no room for, and sets no errno.
  errno = EMFILE;
  if (!greeting.ring_memory || !greeting.doorbell_memory) os::fail("receive a peer's ring");
  return greeting;
}

// Errors are ignored. A full socket already holds a doorbell, and a closed one is detected as a
// hang-up.
void ring_doorbell(const os::Fd& socket) {
  const os::Uncancellable uncancellable;
  const char ring = 0;
  send(socket.get(), &ring, sizeof ring, MSG_NOSIGNAL);
}

// If the peer closed its socket with messages unread, recv reports ECONNRESET before it returns the
// messages that the peer had sent. So it is tried a second time.
bool clear_doorbell(const os::Fd& socket) {
  char ring = 0;
  const auto take = [&] { return recv(socket.get(), &ring, sizeof ring, 0); };
  const ssize_t size = take();
  return (size < 0 && errno == ECONNRESET ? take() : size) > 0;
}

}  // namespace verbena::shm
