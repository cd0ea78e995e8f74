#pragma once

#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "link/fault/packet_faults.hpp"
#include "link/link.hpp"

namespace verbena::fault {

// A queue that drops, duplicates, reorders, delays and corrupts the packets that pass through it.
class FaultQueue {
 public:
  // The fault rates and the random generator, shared by all FaultQueues of one direction of a link.
  struct Randomness {
    bool roll(double rate) { return rate > 0 && std::bernoulli_distribution{rate}(random); }

    const PacketFaults& faults;
    LinkCounters& counters;
    std::mt19937_64 random;
  };

  struct Packet {
    std::vector<std::byte> bytes;
    Arrival arrival;  // Used only for incoming packets.
    Time due{};
    std::optional<std::uint32_t> corruption;  // If set, it selects the bit to flip.
  };

  // If `passes_corrupt` is true, a packet that is chosen for corruption is marked and passed on.
  // Otherwise it is dropped, as a checksum failure would drop it.
  FaultQueue(Randomness& randomness, bool passes_corrupt)
      : randomness_{randomness}, passes_corrupt_{passes_corrupt} {}

  bool is_full() const { return entered_.size() + queue_.size() >= 4096; }
  bool empty() const { return entered_.empty() && queue_.empty() && !overtaken_; }

  // Adds a packet for the caller to fill before the next `apply`, which decides its faults.
  Packet& enter(std::size_t size) {
    return entered_.emplace_back(Packet{std::vector<std::byte>(size)});
  }
  void apply(Time now);

  // Returns the first packet if it is due, and null otherwise.
  Packet* front(Time now);
  void pop() { queue_.pop_front(); }
  Time deadline() const;

 private:
  void apply(Packet packet, Time now);
  void let_overtaken_follow();

  Randomness& randomness_;
  const bool passes_corrupt_;
  std::vector<Packet> entered_;
  std::deque<Packet> queue_;
  // A reordered packet, which waits for the next packet to overtake it.
  std::optional<Packet> overtaken_;
};

}  // namespace verbena::fault
