#pragma once

#include <vector>

#include "link/ether/nic.hpp"
#include "wire/frame.hpp"
#include "wire/icrc.hpp"
#include "wire/path.hpp"

namespace verbena::ether {

// The frames on their way into a NIC. What it does not take stays here, and while it has no buffer
// nothing is lent. So neither loses a packet: both hold the sender up.
class TxQueue {
 public:
  explicit TxQueue(Nic& nic);

  // As a path's, with these headers in front of each packet and its ICRC behind.
  std::size_t lend(const wire::Ethernet& ethernet, const wire::Envelope& envelope,
                   std::span<wire::Buffer> buffers);
  void corrupt_last(std::uint32_t choice) { unsealed_.back().corruption = choice; }
  // For other protocols than RoCEv2. They ask again, so their frame is dropped if there is no room.
  void send(const wire::Ethernet& ethernet, Bytes payload);

  bool empty() const { return queue_.empty(); }
  // Says how many frames the NIC has taken.
  std::size_t flush();

 private:
  // A queued frame whose packet is being filled, and so has no ICRC yet.
  struct Unsealed {
    wire::IcrcSeed seed;
    MutableBytes payload;
    std::optional<std::uint32_t> corruption;
  };

  std::span<Frame> append(std::size_t count);

  Nic& nic_;
  const Nic::Traits traits_;
  std::vector<Frame> queue_;
  std::vector<Unsealed> unsealed_;
};

}  // namespace verbena::ether
