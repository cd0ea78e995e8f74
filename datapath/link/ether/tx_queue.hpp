#pragma once

#include <vector>

#include "link/ether/header_builder.hpp"
#include "link/ether/shared_nic.hpp"
#include "wire/frame.hpp"
#include "wire/icrc.hpp"
#include "wire/path.hpp"

namespace verbena::ether {

// Queues frames for transmission by a NIC. Frames that the NIC does not accept stay queued, and
// nothing is lent while the NIC has no free buffer. So both cases apply back-pressure to the
// sender, and neither drops a packet.
class TxQueue {
 public:
  TxQueue(SharedNic& nic, unsigned lane);

  // Lends buffers as Path::lend does. Each packet gets its headers in front, and its ICRC behind.
  std::size_t lend(HeaderBuilder& builder, std::span<wire::Buffer> buffers);
  void corrupt_last(std::uint32_t choice) { unsealed_.back().corruption = choice; }
  // Queues a frame of a protocol other than RoCEv2. Those protocols retry, so the frame is dropped
  // if there is no room.
  void send(const wire::Ethernet& ethernet, Bytes payload);

  bool empty() const { return queue_.empty(); }
  // Returns how many frames the NIC has accepted.
  std::size_t flush();

 private:
  // A queued frame whose packet is being filled, and may have no ICRC yet.
  struct Unsealed {
    Unsealed(wire::IcrcSeed seed, MutableBytes payload) : icrc{seed, payload} {}

    wire::PendingIcrc icrc;
    std::optional<std::uint32_t> corruption;
  };

  std::span<Frame> append(std::size_t count);

  SharedNic& nic_;
  const unsigned lane_;
  const Nic::Traits traits_;
  std::vector<Frame> queue_;
  std::vector<Unsealed> unsealed_;
};

}  // namespace verbena::ether
