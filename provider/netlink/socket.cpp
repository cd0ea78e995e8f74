#include "netlink/socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "netlink/nldev.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"

namespace verbena::provider::netlink {
namespace {

// Returns the messages of the next datagram, or nothing if none is waiting.
std::optional<std::vector<Datagram>> receive_messages(const os::Fd& socket) {
  const ssize_t size = recv(socket.get(), nullptr, 0, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
  Datagram all(std::max<ssize_t>(size, 0));
  if (recv(socket.get(), all.data(), all.size(), MSG_DONTWAIT) <= 0) return std::nullopt;
  std::vector<Datagram> messages;
  for (Bytes rest = all; rest.size() >= sizeof(nlmsghdr);) {
    const std::size_t length = reinterpret_cast<const nlmsghdr*>(rest.data())->nlmsg_len;
    if (length < sizeof(nlmsghdr) || length > rest.size()) break;
    messages.emplace_back(rest.begin(), rest.begin() + static_cast<std::ptrdiff_t>(length));
    rest = rest.subspan(std::min<std::size_t>(NLMSG_ALIGN(length), rest.size()));
  }
  return messages;
}

nlmsghdr& header_of(Datagram& message) { return *reinterpret_cast<nlmsghdr*>(message.data()); }

bool is_end(Datagram& message) { return header_of(message).nlmsg_type < NLMSG_MIN_TYPE; }

}  // namespace

os::Fd Socket::open(int type) {
  std::array<int, 2> ends{};
  os::check(
      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (type & SOCK_NONBLOCK), 0, ends.data()),
      "create a socket for RDMA netlink");
  os::Fd theirs = os::Fd::low(ends[0]);
  auto socket = std::make_shared<Socket>(os::Fd{ends[1]});
  if ((type & SOCK_CLOEXEC) == 0) fcntl(theirs.get(), F_SETFD, 0);
  Process::get().claim(theirs.get(), shim::Role::netlink, std::move(socket));
  return theirs;
}

Socket::Socket(os::Fd our_end)
    : our_end_{std::move(our_end)}, kernel_{sysfs::open_kernel_netlink()} {}

void Socket::serve() {
  std::scoped_lock lock{mutex_};
  while (auto messages = receive_messages(our_end_))
    for (Datagram& message : *messages) take(Request{header_of(message)});
  while (!replies_.empty() && send(our_end_.get(), replies_.front().data(), replies_.front().size(),
                                   MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
    replies_.pop_front();
}

// Whether fork is safe depends on the kernel only if it has devices of its own.
void Socket::take(const Request& request) {
  if (request.command() == RDMA_NLDEV_CMD_GET && request.is_dump())
    return take_device_dump(request);
  const bool is_ours =
      request.command() == RDMA_NLDEV_CMD_SYS_GET ? !kernel_has_devices() : is_for_us(request);
  if (auto theirs = is_ours ? std::nullopt : ask_kernel(request)) return add(std::move(*theirs));
  const int error = or_errno([&] { add(answer(request)); }, "RDMA netlink");
  if (auto end = request.end(error)) replies_.push_back(std::move(*end));
}

// If the kernel has devices but does not list them here, the request fails. libibverbs then looks
// in sysfs, and finds both kinds. A wrong setting hides only our devices.
void Socket::take_device_dump(const Request& request) {
  auto theirs = ask_kernel(request);
  const bool is_incomplete = !theirs && kernel_has("/sys/class/infiniband_verbs");
  if (theirs) {
    std::erase_if(*theirs, is_end);
    add(std::move(*theirs));
  }
  if (!is_incomplete) or_errno([&] { add(answer(request)); }, "RDMA netlink");
  replies_.push_back(*request.end(is_incomplete ? EPROTONOSUPPORT : 0));
}

bool Socket::kernel_has_devices() {
  const nlmsghdr dump{sizeof dump, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
                      NLM_F_REQUEST | NLM_F_DUMP};
  auto replies = ask_kernel(Request{dump});
  return replies && !std::ranges::all_of(*replies, is_end);
}

// The kernel answers within the calls that send and receive, so nothing has to be waited for.
std::optional<std::vector<Datagram>> Socket::ask_kernel(const Request& request) {
  const nlmsghdr& header = request.header();
  if (!kernel_ || send(kernel_.get(), &header, header.nlmsg_len, 0) < 0) return std::nullopt;
  std::vector<Datagram> replies;
  while (auto messages = receive_messages(kernel_)) {
    for (Datagram& message : *messages) {
      header_of(message).nlmsg_pid = request.sender();
      replies.push_back(std::move(message));
    }
  }
  return replies;
}

void Socket::add(std::vector<Datagram> replies) {
  std::ranges::move(replies, std::back_inserter(replies_));
}

}  // namespace verbena::provider::netlink
