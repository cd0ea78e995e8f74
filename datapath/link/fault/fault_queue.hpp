#pragma once

#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "link/fault/packet_faults.hpp"
#include "link/link.hpp"

namespace verbena::fault {

// A queue that loses, repeats, reorders, delays and corrupts the packets that pass through it.
class FaultQueue {
 public:
  // The chances, shared by the gauntlets of one direction of a link.
  struct Randomness {
    bool roll(double rate) { return rate > 0 && std::bernoulli_distribution{rate}(random); }

    const PacketFaults& faults;
    LinkCounters& counters;
    std::mt19937_64 random;
  };

  struct Packet {
    std::vector<std::byte> bytes;
    Arrival arrival;  // For one that is coming in.
    Time due{};
    std::optional<std::uint32_t> corruption;  // It picks the bit.
  };

  // Unless it `passes_corrupt` ones on, marked, it drops them as a checksum would.
  FaultQueue(Randomness& randomness, bool passes_corrupt)
      : randomness_{randomness}, passes_corrupt_{passes_corrupt} {}

  bool is_full() const { return entered_.size() + queue_.size() >= 4096; }
  bool empty() const { return entered_.empty() && queue_.empty() && !overtaken_; }

  // A packet's fate is settled at the next `apply`, and it must be filled by then.
  Packet& enter(std::size_t size) {
    return entered_.emplace_back(Packet{std::vector<std::byte>(size)});
  }
  void apply(Time now);

  // The first packet if it is due, or null.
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
  std::optional<Packet> overtaken_;  // It waits for the next packet to pass it.
};

}  // namespace verbena::fault
