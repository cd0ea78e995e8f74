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

// An abstract name belongs to the network namespace, and leaves no file behind.
class Address {
 public:
  explicit Address(Endpoint endpoint) {
    const std::string name = fmt::format("verbena/{:016x}", static_cast<std::uint64_t>(endpoint));
    const char* end = std::ranges::copy(name, &address_.sun_path[1]).out;
    size_ = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address_));
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return size_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
  socklen_t size_ = 0;
};

// The key as data, with room for one descriptor beside it.
struct Greeting {
  FabricKey key{};
  iovec data{&key, sizeof key};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

os::Fd open_socket() {
  return {socket(AF_UNIX, SOCK_SEQPACKET | socket_flags, 0), "create a Unix socket"};
}

ucred credentials_of(const os::Fd& socket) {
  ucred peer{.uid = ~uid_t{}};
  socklen_t size = sizeof peer;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

bool has_caller(const os::Fd& listener) {
  pollfd readable{.fd = listener.get(), .events = POLLIN};
  return poll(&readable, 1, 0) == 1;
}

}  // namespace

os::Fd listen_at(Endpoint endpoint) {
  os::Fd listener = open_socket();
  const Address address{endpoint};
  os::check(bind(listener.get(), address.get(), address.size()), "bind a Unix socket");
  os::check(listen(listener.get(), SOMAXCONN), "listen on a Unix socket");
  return listener;
}

os::Fd accept_peer(const os::Fd& listener) {
  os::Fd peer{accept4(listener.get(), nullptr, nullptr, socket_flags)};
  // The kernel looks for a free descriptor before it looks for a peer.
  if (!peer && errno != EAGAIN && has_caller(listener)) os::fail("accept a peer on this host");
  return peer;
}

os::Fd connect_to(Endpoint endpoint, uid_t user) {
  os::Fd peer = open_socket();
  const Address address{endpoint};
  if (connect(peer.get(), address.get(), address.size()) == 0)
    return user_of(peer) == user ? std::move(peer) : os::Fd{};
  if (errno != ECONNREFUSED) os::fail("connect to a peer on this host");
  return {};
}

uid_t user_of(const os::Fd& peer) { return credentials_of(peer).uid; }

bool is_this_process(const os::Fd& peer) { return credentials_of(peer).pid == getpid(); }

bool send_greeting(const os::Fd& socket, const FabricKey& key, const os::Fd& ring_memory) {
  Greeting greeting{key};
  cmsghdr* rights = CMSG_FIRSTHDR(&greeting.message);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int fd = ring_memory.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (sendmsg(socket.get(), &greeting.message, MSG_NOSIGNAL) >= 0) return true;
  if (errno != EPIPE && errno != ECONNRESET) os::fail("pass a ring to a peer on this host");
  return false;
}

os::Fd receive_greeting(const os::Fd& socket, const FabricKey& key) {
  Greeting greeting;
  if (recvmsg(socket.get(), &greeting.message, MSG_CMSG_CLOEXEC) <= 0) return {};
  int fd = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&greeting.message);
      rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof fd))
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  os::Fd ring_memory{fd};
  require(greeting.key == key, "a process that is not in this fabric is turned away", EACCES);
  errno = EMFILE;  // The kernel drops a descriptor that it has no room for, and says no more.
  if (!ring_memory) os::fail("receive a peer's ring");
  return ring_memory;
}

bool ring_doorbell(const os::Fd& socket) {
  const os::Uncancellable uncancellable;
  const char ring = 0;
  return send(socket.get(), &ring, sizeof ring, MSG_NOSIGNAL) >= 0 ||
         (errno != EPIPE && errno != ECONNRESET);
}

void silence_doorbell(const os::Fd& socket) {
  std::array<mmsghdr, 16> rings{};  // With no buffers, the messages are discarded.
  recvmmsg(socket.get(), rings.data(), rings.size(), 0, nullptr);
}

}  // namespace verbena::shm
