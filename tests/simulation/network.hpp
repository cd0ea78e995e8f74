#pragma once

#include <bitset>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "simulation/chance.hpp"
#include "wire/frame.hpp"
#include "wire/path.hpp"

namespace verbena::simulation {

inline constexpr unsigned max_hosts = 4;

// Carries packets, with their ICRC, between hosts. During an initial period, called the storm, it
// injects faults such as loss, duplication, corruption and reordering.
class Network {
 public:
  struct Frame {
    Bytes packet() const { return Bytes{payload}.first(payload.size() - wire::icrc_size); }

    wire::Envelope envelope;
    std::vector<std::byte> payload;
  };

  Network(Chance& chance, const Time& now);
  // A network whose only fault is a constant loss of `loss` percent, which outlasts any transfer.
  Network(Chance& chance, const Time& now, unsigned loss);

  Duration storm_length() const { return storm_length_; }
  // The time after which no packet that a fault has affected is still in flight.
  Time calm_at() const { return Time{} + storm_length_ + weather_.longest_detour + latency_; }
  bool has_done_harm() const { return has_done_harm_; }
  // A hash over every packet that has arrived, and its arrival time.
  std::uint64_t digest() const { return digest_; }
  std::uint64_t corrupt_packets() const { return corrupt_packets_; }
  std::uint64_t bytes_sent() const { return bytes_sent_; }

  std::unique_ptr<wire::Path> open_path(const wire::Route& route, std::uint32_t window);
  void send(const wire::Route& route, Bytes packet);
  // Transmits the packets that were built in a Path's buffers or passed to `send`.
  void flush();
  // Disconnects a host that was killed. The packets that it built since the last flush are lost.
  void unplug(unsigned host) { unplugged_.set(host); }

  Time next_arrival() const { return under_way_.empty() ? never : under_way_.begin()->first; }
  // Returns the next packet that is due and has a valid ICRC.
  std::optional<Frame> receive();

 private:
  class Path;

  // The probability of each fault during the storm, in percent.
  struct Weather {
    unsigned loss = 0;
    unsigned burst = 0;  // The probability that a loss is followed by another.
    unsigned duplication = 0;
    unsigned corruption = 0;
    unsigned detours = 0;
    unsigned congestion_marks = 0;
    unsigned full_link = 0;
    Duration longest_detour{};
  };

  // For a while one host receives nothing. With `is_both_ways`, what it sends is lost too.
  struct Partition {
    unsigned host = 0;
    bool is_both_ways = false;
    Time from;
    Time until;
  };

  std::byte* lend(const wire::Route& route, std::size_t size);
  bool strikes(unsigned share);
  bool is_lost(const wire::Route& route);
  void launch(Frame frame);

  Chance& chance_;
  const Time& now_;
  const Duration latency_;
  const Duration storm_length_;
  Weather weather_;
  std::vector<Partition> partitions_;
  bool has_just_lost_ = false;
  bool has_done_harm_ = false;
  std::deque<Frame> lent_;
  std::multimap<Time, Frame> under_way_;
  std::uint64_t digest_ = 0;
  std::uint64_t corrupt_packets_ = 0;
  std::uint64_t bytes_sent_ = 0;
  std::bitset<max_hosts> unplugged_;
};

wire::Gid address_of(unsigned host);
unsigned host_at(const wire::Gid& address);

}  // namespace verbena::simulation
