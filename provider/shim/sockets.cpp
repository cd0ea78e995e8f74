// Interposes the calls on sockets, to make one end of a Unix socket pair act as a NETLINK_RDMA
// socket. The messages pass through the kernel as they are, and only the addresses are made up.

#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>

#include "shim/places.hpp"

namespace verbena::shim {
namespace {

constinit Next<int(int, int, int)> next_socket{"socket"};
constinit Next<int(int, const sockaddr*, socklen_t)> next_bind{"bind"};
constinit Next<int(int, const sockaddr*, socklen_t)> next_connect{"connect"};
constinit Next<int(int, sockaddr*, socklen_t*)> next_getsockname{"getsockname"};
constinit Next<int(int, int, int, const void*, socklen_t)> next_setsockopt{"setsockopt"};
constinit Next<ssize_t(int, const void*, size_t, int)> next_send{"send"};
constinit Next<ssize_t(int, const void*, size_t, int, const sockaddr*, socklen_t)> next_sendto{
    "sendto"};
constinit Next<ssize_t(int, const msghdr*, int)> next_sendmsg{"sendmsg"};
constinit Next<ssize_t(int, void*, size_t, int)> next_recv{"recv"};
constinit Next<ssize_t(int, void*, size_t, int, sockaddr*, socklen_t*)> next_recvfrom{"recvfrom"};
constinit Next<ssize_t(int, msghdr*, int)> next_recvmsg{"recvmsg"};

// Resolves these functions at load time, because signal handlers may call them.
[[gnu::constructor]] void look_up_sockets() {
  [](auto&... next) { (next.get(), ...); }(next_socket, next_bind, next_connect, next_getsockname,
                                           next_setsockopt, next_send, next_sendto, next_sendmsg,
                                           next_recv, next_recvfrom, next_recvmsg);
}

bool is_netlink(int fd) { return role_of(fd) == Role::netlink; }

// Returns the address's full size. Port ID 0 is the kernel's.
socklen_t write_address(void* address, socklen_t room, std::uint32_t port_id) {
  const sockaddr_nl name{.nl_family = AF_NETLINK, .nl_pid = port_id};
  if (address) std::memcpy(address, &name, std::min<size_t>(room, sizeof name));
  return sizeof name;
}

// Only the kernel has multicast groups, so a socket that joins one becomes a real socket.
bool hand_to_kernel(int fd) {
  const int is_nonblocking = fcntl(fd, F_GETFL) & O_NONBLOCK;
  const int real = next_socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | is_nonblocking, NETLINK_RDMA);
  if (real < 0) return false;
  dup3(real, fd, (fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  close(real);
  return true;
}

}  // namespace

VERBENA_INTERPOSE int socket(int family, int type, int protocol) noexcept {
  if (family == AF_NETLINK && protocol == NETLINK_RDMA && has_provider())
    return call(&Hooks::open_netlink, type);
  return next_socket(family, type, protocol);
}

VERBENA_INTERPOSE int bind(int fd, const sockaddr* address, socklen_t size) noexcept {
  if (is_netlink(fd)) {
    if (size < sizeof(sockaddr_nl) || address->sa_family != AF_NETLINK) return refuse(EINVAL);
    if (reinterpret_cast<const sockaddr_nl*>(address)->nl_groups == 0) return 0;
    if (!hand_to_kernel(fd)) return -1;
  }
  return next_bind(fd, address, size);
}

VERBENA_INTERPOSE int connect(int fd, const sockaddr* address, socklen_t size) {
  return is_netlink(fd) ? 0 : next_connect(fd, address, size);
}

VERBENA_INTERPOSE int getsockname(int fd, sockaddr* address, socklen_t* size) noexcept {
  if (!is_netlink(fd)) return next_getsockname(fd, address, size);
  *size = write_address(address, *size, getpid());
  return 0;
}

VERBENA_INTERPOSE int setsockopt(int fd, int level, int name, const void* value,
                                 socklen_t size) noexcept {
  if (is_netlink(fd) && level == SOL_NETLINK) {
    if (name != NETLINK_ADD_MEMBERSHIP) return 0;
    if (!hand_to_kernel(fd)) return -1;
  }
  return next_setsockopt(fd, level, name, value, size);
}

VERBENA_INTERPOSE ssize_t send(int fd, const void* bytes, size_t size, int flags) {
  if (!is_netlink(fd)) return next_send(fd, bytes, size, flags);
  return on_netlink(fd, [&] { return next_send(fd, bytes, size, flags); });
}

VERBENA_INTERPOSE ssize_t sendto(int fd, const void* bytes, size_t size, int flags,
                                 const sockaddr* to, socklen_t to_size) {
  if (!is_netlink(fd)) return next_sendto(fd, bytes, size, flags, to, to_size);
  return on_netlink(fd, [&] { return next_send(fd, bytes, size, flags); });
}

VERBENA_INTERPOSE ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  if (!is_netlink(fd)) return next_sendmsg(fd, message, flags);
  const msghdr unnamed{.msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen};
  return on_netlink(fd, [&] { return next_sendmsg(fd, &unnamed, flags); });
}

VERBENA_INTERPOSE ssize_t recv(int fd, void* buffer, size_t room, int flags) {
  if (!is_netlink(fd)) return next_recv(fd, buffer, room, flags);
  return on_netlink(fd, [&] { return next_recv(fd, buffer, room, flags); });
}

VERBENA_INTERPOSE ssize_t recvfrom(int fd, void* buffer, size_t room, int flags, sockaddr* from,
                                   socklen_t* from_size) {
  if (!is_netlink(fd)) return next_recvfrom(fd, buffer, room, flags, from, from_size);
  if (from) *from_size = write_address(from, *from_size, 0);
  return on_netlink(fd, [&] { return next_recv(fd, buffer, room, flags); });
}

VERBENA_INTERPOSE ssize_t recvmsg(int fd, msghdr* message, int flags) {
  if (!is_netlink(fd)) return next_recvmsg(fd, message, flags);
  const socklen_t room = message->msg_namelen;
  const ssize_t result = on_netlink(fd, [&] { return next_recvmsg(fd, message, flags); });
  if (result >= 0) message->msg_namelen = write_address(message->msg_name, room, 0);
  return result;
}

}  // namespace verbena::shim
