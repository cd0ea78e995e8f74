#include "link/shm/rendezvous.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.hpp"
#include "os/uncancellable.hpp"

namespace verbena::shm {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

// The address of a process's Unix socket. It is an abstract name, which is scoped to the network
// namespace and leaves no file behind.
class Address {
 public:
  explicit Address(fabric::ProcessId process) {
    const std::string name = fmt::format("verbena/{:016x}", static_cast<std::uint64_t>(process));
    const char* end = std::ranges::copy(name, &address_.sun_path[1]).out;
    size_ = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address_));
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_ = 0;
};

struct GreetingMessage {
  using Descriptors = std::array<int, 2>;

  struct {
    fabric::FabricKey key{};
    fabric::ProcessId sender{};
    std::uint64_t lane = 0;
  } body;
  iovec data{&body, sizeof body};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(Descriptors))};
};

os::Fd open_socket() {
  return {socket(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0), "create a Unix socket"};
}

bool has_pending_connection(const os::Fd& listener) {
  pollfd readable{.fd = listener.get(), .events = POLLIN};
  return poll(&readable, 1, 0) == 1;
}

}  // namespace

os::Fd listen_at(fabric::ProcessId process) {
  os::Fd listener = open_socket();
  const Address address{process};
  os::check(bind(listener.get(), address.get(), address.size()), "bind a Unix socket");
  os::check(listen(listener.get(), SOMAXCONN), "listen on a Unix socket");
  return listener;
}

os::Fd accept_peer(const os::Fd& listener) {
  os::Fd peer{accept4(listener.get(), nullptr, nullptr, socket_flags)};
  // accept4 allocates a descriptor before it checks the backlog, so it can fail for lack of
  // descriptors when no peer is waiting. That is not an error.
  if (!peer && errno != EAGAIN && has_pending_connection(listener))
    os::fail("accept a peer on this host");
  return peer;
}

os::Fd connect_to(fabric::ProcessId process, uid_t user) {
  os::Fd peer = open_socket();
  const Address address{process};
  if (connect(peer.get(), address.get(), address.size()) == 0)
    return user_of(peer) == user ? std::move(peer) : os::Fd{};
  if (errno != ECONNREFUSED) os::fail("connect to a peer on this host");
  return {};
}

uid_t user_of(const os::Fd& peer) {
  ucred credentials{.uid = ~uid_t{}};
  socklen_t size = sizeof credentials;
  getsockopt(peer.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  return credentials.uid;
}

bool send_greeting(const os::Fd& socket, const fabric::FabricKey& key, fabric::ProcessId sender,
                   unsigned lane, const os::Fd& ring_memory, const os::Fd& doorbell_memory) {
  GreetingMessage message{{key, sender, lane}};
  const GreetingMessage::Descriptors fds{ring_memory.get(), doorbell_memory.get()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), fds.data(), sizeof fds);
  if (sendmsg(socket.get(), &message.header, MSG_NOSIGNAL) >= 0) return true;
  if (errno != EPIPE && errno != ECONNRESET) os::fail("pass a ring to a peer on this host");
  return false;
}

std::optional<Greeting> receive_greeting(const os::Fd& socket, const fabric::FabricKey& key) {
  GreetingMessage message;
  if (recvmsg(socket.get(), &message.header, MSG_CMSG_CLOEXEC) <= 0) return std::nullopt;
  GreetingMessage::Descriptors fds{-1, -1};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
      rights && rights->cmsg_type == SCM_RIGHTS)
    std::memcpy(fds.data(), CMSG_DATA(rights),
                std::min(rights->cmsg_len - CMSG_LEN(0), sizeof fds));
  Greeting greeting{message.body.sender, static_cast<unsigned>(message.body.lane), os::Fd{fds[0]},
                    os::Fd{fds[1]}};
  require(message.body.key == key, "a process that is not in this fabric is turned away", EACCES);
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
