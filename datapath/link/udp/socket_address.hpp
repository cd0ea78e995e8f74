#pragma once

#include <netinet/in.h>

#include <cstring>

#include "wire/address.hpp"

namespace verbena::udp {

// An IPv4 or IPv6 address and port, in the form that the socket calls take.
class SocketAddress {
 public:
  SocketAddress() = default;
  SocketAddress(const wire::Gid& gid, std::uint16_t port, std::uint32_t ipv6_scope = 0) {
    if (gid.is_ipv4()) {
      storage_.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
      std::memcpy(&storage_.v4.sin_addr, gid.ip().data(), sizeof(in_addr));
    } else {
      storage_.v6 = {
          .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = ipv6_scope};
      std::memcpy(&storage_.v6.sin6_addr, gid.ip().data(), sizeof(in6_addr));
    }
  }

  sockaddr* get() { return &storage_.any; }
  static constexpr socklen_t size() { return sizeof(Storage); }

  wire::Gid gid() const {
    return wire::Gid::from_ip(storage_.v4.sin_family == AF_INET
                                  ? Bytes{std::as_bytes(std::span{&storage_.v4.sin_addr, 1})}
                                  : Bytes{std::as_bytes(std::span{&storage_.v6.sin6_addr, 1})});
  }
  // The family and the port are at the same offsets in sockaddr_in and sockaddr_in6.
  std::uint16_t port() const { return ntohs(storage_.v4.sin_port); }

 private:
  union Storage {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

}  // namespace verbena::udp
