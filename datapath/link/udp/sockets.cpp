#include "link/udp/sockets.hpp"

#include <net/if.h>
#include <netinet/udp.h>

#include "base/error.hpp"
#include "wire/frame.hpp"

namespace verbena::udp {
namespace {

// The kernel caps these at net.core.rmem_max and net.core.wmem_max. Nothing stops a UC or UD
// sender, so the receive buffer should last while the receiver is off its core for tens of
// milliseconds. It takes memory only while packets wait in it.
constexpr int receive_buffer_size = 64 << 20;
constexpr int send_buffer_size = 4 << 20;

void set_option(const os::Fd& socket, int level, int name, int value) {
  os::check(setsockopt(socket.get(), level, name, &value, sizeof value), "set up the UDP socket");
}

// Before Linux 5.7, SO_BINDTODEVICE needs a privilege. The options that take its place there choose
// the interface only for sending.
bool bind_to_interface(const os::Fd& socket, const std::string& interface, bool ipv4) {
  const auto set = [&](int level, int name, const auto& value) {
    return setsockopt(socket.get(), level, name, &value, sizeof value) == 0;
  };
  if (setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, interface.data(),
                 static_cast<socklen_t>(interface.size())) == 0)
    return true;
  const unsigned index = errno == EPERM ? if_nametoindex(interface.c_str()) : 0;
  if (index == 0) return false;
  if (!ipv4)
    return set(SOL_IPV6, IPV6_UNICAST_IF, htonl(index)) && set(SOL_IPV6, IPV6_MULTICAST_IF, index);
  return set(SOL_IP, IP_UNICAST_IF, htonl(index)) && set(SOL_IP, IP_MULTICAST_ALL, 0) &&
         set(SOL_IP, IP_MULTICAST_IF, ip_mreqn{.imr_ifindex = static_cast<int>(index)});
}

// The kernel looks at the scope only if the address is link-local.
SocketAddress on_interface(const std::string& interface, const wire::Gid& gid, std::uint16_t port) {
  return {gid, port, gid.is_ipv4() ? 0 : if_nametoindex(interface.c_str())};
}

bool try_bind(const os::Fd& socket, SocketAddress address) {
  return bind(socket.get(), address.get(), SocketAddress::size()) == 0;
}

os::Fd create_socket(const std::string& interface, bool ipv4, os::Fd fd = {}) {
  if (!fd) fd = plain_socket(ipv4);
  if (!fd) os::fail("create a UDP socket");
  if (!bind_to_interface(fd, interface, ipv4))
    os::fail(fmt::format("bind a socket to interface {:?}", interface));
  set_option(fd, SOL_SOCKET, SO_RCVBUF, receive_buffer_size);
  set_option(fd, SOL_SOCKET, SO_SNDBUF, send_buffer_size);
  // Linux has this option from 5.0 on. Without it, each batch arrives as single packets.
  const int on = 1;
  setsockopt(fd.get(), SOL_UDP, udp_gro, &on, sizeof on);
  // Without this, a new IPv6 address cannot be bound until duplicate address detection has ended.
  set_option(fd, SOL_IP, IP_FREEBIND, 1);
  // Group members on this host get multicast packets through shared memory, so the kernel must not
  // loop them back.
  if (ipv4) {
    set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
    set_option(fd, SOL_IP, IP_MULTICAST_LOOP, 0);
    set_option(fd, SOL_IP, IP_RECVTOS, 1);
    set_option(fd, SOL_IP, IP_RECVTTL, 1);
  } else {
    set_option(fd, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO);
    set_option(fd, SOL_IPV6, IPV6_MULTICAST_LOOP, 0);
    set_option(fd, SOL_IPV6, IPV6_RECVHOPLIMIT, 1);
    set_option(fd, SOL_IPV6, ipv6_flow_info, 1);
    set_option(fd, SOL_IPV6, IPV6_AUTOFLOWLABEL, 0);
    set_option(fd, SOL_UDP, UDP_NO_CHECK6_RX, 1);  // RoCEv2 peers send no UDP checksum.
  }
  return fd;
}

void bind_to(const os::Fd& socket, const std::string& interface, const wire::Gid& gid) {
  if (try_bind(socket, on_interface(interface, gid, wire::roce_port))) return;
  if (errno != EADDRINUSE) os::fail("bind UDP port 4791 of " + gid.to_string());
  throw Error{
      EADDRINUSE,
      "UDP port 4791 of {} is held by another program, another user or the kernel's rdma_rxe; stop "
      "that, or use another address",
      gid.to_string()};
}

os::Fd open_on_any_port(const std::string& interface, const wire::Gid& address) {
  os::Fd fd = create_socket(interface, address.is_ipv4());
  if (!try_bind(fd, on_interface(interface, address, 0)))
    os::fail("bind a UDP port of " + address.to_string());
  return fd;
}

}  // namespace

os::Fd plain_socket(bool ipv4) {
  return os::Fd{socket(ipv4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

os::Fd open_socket(const std::string& interface, const wire::Gid& address, os::Fd spare) {
  os::Fd fd = create_socket(interface, address.is_ipv4(), std::move(spare));
  set_option(fd, SOL_SOCKET, SO_REUSEPORT, 1);
  bind_to(fd, interface, address);
  return fd;
}

// Nobody reads this socket, so stray datagrams get the least room that the kernel allows.
os::Fd open_send_socket(const std::string& interface, const wire::Gid& address) {
  os::Fd fd = open_on_any_port(interface, address);
  set_option(fd, SOL_SOCKET, SO_RCVBUF, 0);
  return fd;
}

os::Fd open_gsi_socket(const std::string& interface, const wire::Gid& address) {
  os::Fd fd = open_on_any_port(interface, address);
  if (address.is_ipv4())
    set_option(fd, SOL_IP, IP_RECVERR, 1);
  else
    set_option(fd, SOL_IPV6, IPV6_RECVERR, 1);
  return fd;
}

os::Fd open_prober(const std::string& interface, const wire::Gid& address) {
  os::Fd fd = plain_socket(address.is_ipv4());
  const bool is_bound = bind_to_interface(fd, interface, address.is_ipv4()) &&
                        try_bind(fd, on_interface(interface, address, 0));
  return is_bound ? std::move(fd) : os::Fd{};
}

os::Fd open_group_socket(const std::string& interface, const wire::Gid& group) {
  os::Fd fd = create_socket(interface, group.is_ipv4());
  set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
  bind_to(fd, interface, group);

  group_req request{.gr_interface = if_nametoindex(interface.c_str())};
  std::memcpy(&request.gr_group, SocketAddress{group, 0}.get(), SocketAddress::size());
  os::check(setsockopt(fd.get(), group.is_ipv4() ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP, &request,
                       sizeof request),
            "join the multicast group " + group.to_string());
  return fd;
}

std::uint32_t receive_buffer_of(const os::Fd& socket) {
  std::uint32_t bytes = 0;
  socklen_t size = sizeof bytes;
  os::check(getsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &bytes, &size),
            "read the UDP socket's buffer size");
  return bytes;
}

void force_receive_buffer(const os::Fd& socket) {
  setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &receive_buffer_size,
             sizeof receive_buffer_size);
}

SocketAddress name_of_socket(int socket) {
  SocketAddress name;
  socklen_t size = SocketAddress::size();
  os::check(getsockname(socket, name.get(), &size), "read a socket's address");
  return name;
}

// Connecting a UDP socket only looks up the route, and sends nothing. A socket that is bound to an
// interface treats every destination as on-link, so it is bound only for a link-local destination,
// which needs a scope.
std::optional<wire::Gid> routed_source(const std::string& interface, const wire::Gid& destination) {
  const os::Fd fd = plain_socket(destination.is_ipv4());
  if (!fd) os::fail("create a UDP socket");
  if (destination.is_link_local() && !bind_to_interface(fd, interface, destination.is_ipv4()))
    return std::nullopt;
  SocketAddress to = on_interface(interface, destination, wire::roce_port);
  if (connect(fd.get(), to.get(), SocketAddress::size()) != 0) return std::nullopt;
  return name_of_socket(fd.get()).gid();
}

}  // namespace verbena::udp
