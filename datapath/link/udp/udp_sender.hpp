#pragma once

#include <sys/socket.h>

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "base/counters.hpp"
#include "link/udp/socket_address.hpp"
#include "wire/address.hpp"
#include "wire/path.hpp"

namespace verbena::udp {

// Gathers packets, and sends them with one sendmmsg. Packets that follow each other to one peer
// form a batch, which crosses the network stack once and is cut up at its far end (UDP_SEGMENT).
class UdpSender {
 public:
  // The peer's kernel gives a whole batch to one process, so its packets are all for one block.
  struct Target {
    friend bool operator==(const Target&, const Target&) = default;

    wire::Route route;
    std::uint32_t block = 0;
  };

  UdpSender(int socket, LinkCounters& counters);

  // The first route's TOS and TTL become the socket's, which spares each send two options.
  void expect(const wire::Route& route);
  std::size_t lend(const Target& target, std::span<wire::Buffer> buffers);
  // The packet then ends its batch.
  void corrupt_last(std::uint32_t choice) { batches_.back().corruption = choice; }

  // False if the socket is full, and some batches are kept for another try.
  bool flush();

 private:
  static constexpr int unset = -1;

  // Datagrams of one size, back to back. Only the last may be shorter.
  struct Batch {
    bool can_take(const Target& to, std::size_t size, std::size_t max_segments) const;

    Target target;
    MutableBytes bytes;
    std::size_t segment_size = 0;
    std::size_t segments = 0;
    std::optional<std::uint32_t> corruption;  // Of the last segment.
    // What the message header points at.
    SocketAddress address;
    iovec data{};
    alignas(cmsghdr) std::array<std::byte, 4 * CMSG_SPACE(sizeof(int))> control{};
  };

  mmsghdr seal(Batch& batch) const;
  void on_error(const Batch& batch);

  const int socket_;
  const std::uint16_t source_port_;
  LinkCounters& counters_;
  std::vector<std::byte> staging_;
  std::size_t staged_ = 0;
  std::vector<Batch> batches_;
  std::vector<mmsghdr> messages_;  // One for each batch that is sealed.
  std::size_t sent_ = 0;
  int usual_tos_ = unset;
  int usual_ttl_ = unset;
  std::size_t max_segments_ = 64;  // The kernel's limit.
};

}  // namespace verbena::udp
