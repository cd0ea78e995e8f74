#pragma once

#include <sys/socket.h>

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/counters.hpp"
#include "link/udp/socket_address.hpp"
#include "wire/address.hpp"
#include "wire/icrc.hpp"
#include "wire/path.hpp"

namespace verbena::udp {

// Collects outgoing packets to send them with one sendmmsg. Consecutive packets to one peer form a
// batch, which passes through the network stack once and is split into datagrams at the end
// (UDP_SEGMENT).
class UdpSender {
 public:
  // The destination of a batch. The peer's kernel steers a whole batch to one lane, so all of
  // its packets must be for the same block of QP numbers.
  struct Target {
    friend bool operator==(const Target&, const Target&) = default;

    wire::Route route;
    std::uint32_t block = 0;
  };

  UdpSender(int socket, LinkCounters& counters);

  // Makes the first route's TOS and TTL the socket's defaults, which saves two control messages on
  // each send.
  void expect(const wire::Route& route);
  std::size_t lend(const Target& target, std::span<wire::Buffer> buffers);
  // The corrupted packet becomes the last one in its batch.
  void corrupt_last(std::uint32_t choice) { batches_.back().corruption = choice; }

  // Returns false if the socket's buffer is full. The unsent batches are kept for the next call.
  bool flush();

 private:
  static constexpr int unset = -1;

  // Datagrams of equal size, stored back to back. Only the last may be shorter.
  struct Batch {
    bool can_take(std::size_t size, std::size_t max_segments) const;

    Target target;
    MutableBytes bytes;
    std::size_t segment_size = 0;
    std::size_t segments = 0;
    wire::IcrcSeed seed{};  // For the size of the last segment, and an IPv4 ID of 0.
    std::optional<std::uint32_t> corruption;  // Applies to the last segment.
    // The batch's msghdr points at the fields below.
    SocketAddress address;
    iovec data{};
    alignas(cmsghdr) std::array<std::byte, 4 * CMSG_SPACE(sizeof(int))> control{};
  };

  bool is_last_batch_for(const Target& target) const;
  bool has_room_for(const Target& target, std::span<const wire::Buffer> buffers) const;
  // Writes the ICRCs and builds the message headers. No packet can be added after that.
  void seal();
  mmsghdr message_for(Batch& batch) const;
  void on_error(const Batch& batch);

  const int socket_;
  const std::uint16_t source_port_;
  LinkCounters& counters_;
  const std::unique_ptr<std::byte[]> staging_;
  std::size_t staged_ = 0;
  std::vector<Batch> batches_;
  std::vector<wire::PendingIcrc> icrcs_;
  std::vector<mmsghdr> messages_;  // One for each sealed batch.
  std::size_t sent_ = 0;
  int usual_tos_ = unset;
  int usual_ttl_ = unset;
  std::size_t max_segments_ = 64;  // The kernel's limit.
  bool sends_flow_labels_ = true;
};

}  // namespace verbena::udp
