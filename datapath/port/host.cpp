#include "port/host.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <netlink/netlink.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>

#include "base/error.hpp"
#include "os/directory.hpp"

namespace verbena {
namespace {

using Socket = std::unique_ptr<nl_sock, decltype(&nl_socket_free)>;
using Cache = std::unique_ptr<nl_cache, decltype(&nl_cache_free)>;

void check(int result) {
  if (result < 0) throw Error{EIO, "cannot list the network interfaces: {}", nl_geterror(result)};
}

template <class Object, class Fill, class Visit>
void for_each(Fill fill, Visit visit) {
  nl_cache* filled = nullptr;
  check(fill(&filled));
  const Cache cache{filled, nl_cache_free};
  for (nl_object* object = nl_cache_get_first(filled); object; object = nl_cache_get_next(object))
    visit(reinterpret_cast<Object*>(object));
}

Bytes bytes_of(const nl_addr* address) {
  if (!address) return {};
  return {static_cast<const std::byte*>(nl_addr_get_binary_addr(address)),
          nl_addr_get_len(address)};
}

Interface describe(rtnl_link* link) {
  constexpr unsigned lower_up = 1U << 16;  // IFF_LOWER_UP, which only the kernel's headers define.
  const unsigned flags = rtnl_link_get_flags(link);
  Interface result{.name = rtnl_link_get_name(link),
                   .mtu = rtnl_link_get_mtu(link),
                   .is_up = (flags & IFF_UP) != 0,
                   .is_loopback = (flags & IFF_LOOPBACK) != 0,
                   .has_carrier = (flags & lower_up) != 0,
                   .index = static_cast<unsigned>(rtnl_link_get_ifindex(link))};
  if (const Bytes mac = bytes_of(rtnl_link_get_addr(link)); mac.size() == result.mac.size())
    std::ranges::copy(mac, result.mac.begin());
  return result;
}

// The next two make the system calls themselves, because the shim would show our own devices too.
os::Fd open_in_kernel(const std::string& path) {
  return os::Fd{
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC))};
}

std::vector<std::string> kernel_entries(const std::string& path) {
  const os::Fd folder = open_in_kernel(path);
  std::vector<std::string> names;
  os::for_each_entry(folder.get(), [&](const dirent64& entry) {
    if (entry.d_name[0] != '.') names.emplace_back(entry.d_name);
  });
  return names;
}

// The interfaces that a RoCE device's GIDs come from. Reading an unused slot fails.
std::set<std::string> interfaces_of_gids(const std::string& device) {
  std::set<std::string> names;
  const std::string ports = fmt::format("/sys/class/infiniband/{}/ports", device);
  for (const std::string& port : kernel_entries(ports)) {
    const std::string slots = fmt::format("{}/{}/gid_attrs/ndevs", ports, port);
    for (const std::string& slot : kernel_entries(slots)) {
      std::array<char, IF_NAMESIZE> line{};
      const os::Fd file = open_in_kernel(fmt::format("{}/{}", slots, slot));
      if (const long size = syscall(SYS_read, file.get(), line.data(), line.size()); size > 1)
        names.emplace(line.data(), size - 1);
    }
  }
  return names;
}

}  // namespace

std::vector<Interface> host_interfaces() {
  const Socket socket{nl_socket_alloc(), nl_socket_free};
  check(socket ? nl_connect(socket.get(), NETLINK_ROUTE) : -NLE_NOMEM);
  // The kernel replies immediately, so the socket need not block. If it did, libnl would wait
  // forever for the reply to a request that it had failed to send.
  check(nl_socket_set_nonblocking(socket.get()));

  std::map<int, Interface> by_index;
  for_each<rtnl_link>(
      [&](nl_cache** cache) { return rtnl_link_alloc_cache(socket.get(), AF_UNSPEC, cache); },
      [&](rtnl_link* link) { by_index[rtnl_link_get_ifindex(link)] = describe(link); });
  for_each<rtnl_addr>([&](nl_cache** cache) { return rtnl_addr_alloc_cache(socket.get(), cache); },
                      [&](rtnl_addr* address) {
                        const auto owner = by_index.find(rtnl_addr_get_ifindex(address));
                        const Bytes ip = bytes_of(rtnl_addr_get_local(address));
                        if (owner != by_index.end() && (ip.size() == 4 || ip.size() == 16))
                          owner->second.addresses.push_back(wire::Gid::from_ip(ip));
                      });

  std::vector<Interface> interfaces;
  interfaces.reserve(by_index.size());
  for (auto& [index, interface] : by_index) interfaces.push_back(std::move(interface));
  return interfaces;
}

bool kernel_has(const std::string& path) {
  return syscall(SYS_faccessat, AT_FDCWD, path.c_str(), F_OK) == 0;
}

// An IPoIB or iWARP interface has no GIDs of its own, but is on the same PCI function as its
// device.
std::map<wire::Gid, std::string> addresses_of_real_devices() {
  const std::vector<std::string> devices = kernel_entries("/sys/class/infiniband");
  if (devices.empty()) return {};
  const std::vector<Interface> interfaces = host_interfaces();
  std::map<wire::Gid, std::string> addresses;
  for (const std::string& device : devices) {
    const std::set<std::string> with_gids = interfaces_of_gids(device);
    for (const Interface& one : interfaces)
      if (with_gids.contains(one.name) ||
          kernel_has(fmt::format("/sys/class/net/{}/device/infiniband/{}", one.name, device)))
        for (const wire::Gid& address : one.addresses) addresses.emplace(address, device);
  }
  return addresses;
}

HostWatch::HostWatch()
    : socket_{socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE),
              "create a netlink socket"} {
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  os::check(bind(socket_.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof groups),
            "watch the network interfaces");
}

// The messages are discarded unread, and an overflow (ENOBUFS) just counts as a change, because the
// caller lists all interfaces again anyway.
bool HostWatch::take_changes() const {
  bool any = false;
  while (recv(socket_.get(), nullptr, 0, 0) >= 0 || errno == ENOBUFS) any = true;
  return any;
}

}  // namespace verbena
