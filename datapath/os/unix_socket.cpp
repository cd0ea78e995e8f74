#include "os/unix_socket.hpp"

#include <algorithm>
#include <cstring>

namespace verbena::os {
namespace {

struct alignas(cmsghdr) Ancillary {
  std::array<char, CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(2 * sizeof(int))> bytes{};
};

void take_descriptors(const cmsghdr& rights, UnixMessage& message) {
  for (std::size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= rights.cmsg_len; ++i) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(&rights) + i * sizeof number, sizeof number);
    Fd passed{number};
    if (i < message.descriptors.size()) message.descriptors[i] = std::move(passed);
  }
}

}  // namespace

UnixAddress UnixAddress::abstract(std::string_view name) {
  UnixAddress address;
  const std::size_t length = name.copy(&address.name.sun_path[1], sizeof address.name.sun_path - 1);
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  return address;
}

Fd unix_socket(int type) {
  return {socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "create a Unix socket"};
}

bool send_message(const Fd& socket, Bytes body, std::span<const int> descriptors,
                  const UnixAddress& to) {
  iovec data{const_cast<std::byte*>(body.data()), body.size()};
  Ancillary ancillary;
  msghdr header{.msg_name = to.size != 0 ? const_cast<sockaddr*>(to.get()) : nullptr,
                .msg_namelen = to.size,
                .msg_iov = &data,
                .msg_iovlen = 1};
  if (!descriptors.empty()) {
    header.msg_control = ancillary.bytes.data();
    header.msg_controllen = CMSG_LEN(descriptors.size_bytes());
    auto* rights = static_cast<cmsghdr*>(header.msg_control);
    *rights = {header.msg_controllen, SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
  }
  return sendmsg(socket.get(), &header, MSG_NOSIGNAL) >= 0;
}

UnixMessage receive_message(const Fd& socket, MutableBytes body) {
  UnixMessage message;
  iovec data{body.data(), body.size()};
  Ancillary ancillary;
  msghdr header{.msg_name = &message.sender.name,
                .msg_namelen = sizeof message.sender.name,
                .msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = ancillary.bytes.data(),
                .msg_controllen = ancillary.bytes.size()};
  message.size = recvmsg(socket.get(), &header, MSG_CMSG_CLOEXEC);
  if (message.size < 0) return message;
  message.sender.size = header.msg_namelen;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_type == SCM_RIGHTS) take_descriptors(*part, message);
    if (part->cmsg_type == SCM_CREDENTIALS)
      std::memcpy(&message.pid, CMSG_DATA(part) + offsetof(ucred, pid), sizeof message.pid);
  }
  return message;
}

}  // namespace verbena::os
