#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "os/fd.hpp"

namespace verbena::test {

// The TCP connection over which two test programs swap addresses and keep in step.
class SideChannel {
 public:
  // Listens if `server` is empty.
  SideChannel(const std::string& server, std::uint16_t port)
      : SideChannel{std::move(several(server, port, 1).front())} {}

  // Makes `count` connections, in the same order on both sides.
  static std::vector<SideChannel> several(const std::string& server, std::uint16_t port,
                                          std::size_t count) {
    sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    const auto* generic = reinterpret_cast<const sockaddr*>(&address);
    std::vector<SideChannel> channels;
    if (server.empty()) {
      const os::Fd listener = new_socket();
      os::check(bind(listener.get(), generic, sizeof address), "bind");
      os::check(listen(listener.get(), static_cast<int>(count)), "listen");
      while (channels.size() < count)
        channels.push_back(SideChannel{os::Fd{accept(listener.get(), nullptr, nullptr), "accept"}});
    } else {
      if (inet_pton(AF_INET, server.c_str(), &address.sin_addr) != 1) os::fail("read the address");
      while (channels.size() < count) {
        channels.push_back(SideChannel{new_socket()});
        os::check(::connect(channels.back().socket_.get(), generic, sizeof address), "connect");
      }
    }
    return channels;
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
  explicit SideChannel(os::Fd connected) : socket_{std::move(connected)} {}

  static os::Fd new_socket() {
    os::Fd fd{socket(AF_INET, SOCK_STREAM, 0), "create a socket"};
    const int on = 1;
    setsockopt(fd.get(), SOL_TCP, TCP_NODELAY, &on, sizeof on);
    return fd;
  }

  os::Fd socket_;
};

}  // namespace verbena::test
