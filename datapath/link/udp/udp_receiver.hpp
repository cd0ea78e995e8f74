#pragma once

#include <sys/socket.h>

#include <array>
#include <memory>
#include <vector>

#include "link/link.hpp"
#include "link/udp/id_filter.hpp"
#include "link/udp/reuseport_socket.hpp"
#include "link/udp/socket_address.hpp"

namespace verbena::udp {

// Receives packets from a socket. It splits each batch (UDP_GRO) into packets, and checks each
// one's ICRC.
class UdpReceiver {
 public:
  static constexpr std::size_t batches_per_call = 8;

  // Steering probes are passed to `reuseport`, unless it is null.
  UdpReceiver(int socket, const wire::Gid& address, LinkCounters& counters,
              ReuseportSocket* reuseport = nullptr);
  UdpReceiver(const UdpReceiver&) = delete;

  // Appends the received packets to `arrivals`. They stay valid until the next call.
  void receive(std::vector<Arrival>& arrivals);

 private:
  struct Slot {
    SocketAddress source;
    iovec data{};
    alignas(cmsghdr) std::array<std::byte, 3 * CMSG_SPACE(sizeof(int))> control{};
  };

  int receive_one();
  void reset(std::size_t index);
  void split(std::size_t index, std::vector<Arrival>& arrivals);

  const int socket_;
  const wire::Gid address_;
  LinkCounters& counters_;
  ReuseportSocket* const reuseport_;
  std::unique_ptr<std::byte[]> memory_;
  std::array<Slot, batches_per_call> slots_;
  std::array<mmsghdr, batches_per_call> messages_{};
  IdFilter ids_;
  bool was_empty_ = false;
};

}  // namespace verbena::udp
