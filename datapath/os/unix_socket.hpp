#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <span>
#include <string_view>

#include "base/bytes.hpp"
#include "os/fd.hpp"

namespace verbena::os {

// The address of a Unix socket.
struct UnixAddress {
  // An abstract name is scoped to the network namespace, and leaves no file behind.
  static UnixAddress abstract(std::string_view name);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t size = 0;
};

// Returns a socket that does not block.
Fd unix_socket(int type);

// What came with a message, besides its bytes.
struct UnixMessage {
  ssize_t size = -1;
  std::array<Fd, 2> descriptors;  // Any further ones are closed.
  UnixAddress sender;
  pid_t pid = 0;  // The sender's, if SO_PASSCRED is on and its PID namespace is visible.
};

// Sends one message with up to two descriptors. Returns false and sets errno if that fails.
bool send_message(const Fd& socket, Bytes body, std::span<const int> descriptors,
                  const UnixAddress& to = {});
UnixMessage receive_message(const Fd& socket, MutableBytes body);

}  // namespace verbena::os
