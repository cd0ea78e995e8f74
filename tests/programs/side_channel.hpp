#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "os/fd.hpp"

namespace verbena::test {

// The TCP connection over which two test programs swap addresses and keep in step.
class SideChannel {
 public:
  // Listens if `server` is empty.
  SideChannel(const std::string& server, std::uint16_t port)
      : socket_{socket(AF_INET, SOCK_STREAM, 0), "create a socket"} {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    const auto* generic = reinterpret_cast<const sockaddr*>(&address);
    const int on = 1;
    setsockopt(socket_.get(), SOL_TCP, TCP_NODELAY, &on, sizeof on);
    if (server.empty()) {
      os::check(bind(socket_.get(), generic, sizeof address), "bind");
      os::check(listen(socket_.get(), 1), "listen");
      socket_ = {accept(socket_.get(), nullptr, nullptr), "accept"};
    } else {
      if (inet_pton(AF_INET, server.c_str(), &address.sin_addr) != 1) os::fail("read the address");
      os::check(::connect(socket_.get(), generic, sizeof address), "connect");
    }
  }

  template <class T>
  T swap(const T& ours) {
    T theirs{};
    errno = ECONNRESET;
    if (send(socket_.get(), &ours, sizeof ours, MSG_NOSIGNAL) != sizeof ours ||
        recv(socket_.get(), &theirs, sizeof theirs, MSG_WAITALL) != sizeof theirs)
      os::fail("hear from the other side");
    return theirs;
  }

  void meet() { swap('.'); }

 private:
  os::Fd socket_;
};

}  // namespace verbena::test
