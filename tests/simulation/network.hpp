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

// Carries packets between hosts, with their ICRC. Until the storm is over, it harms some.
class Network {
 public:
  struct Frame {
    Bytes packet() const { return Bytes{payload}.first(payload.size() - wire::icrc_size); }

    wire::Envelope envelope;
    std::vector<std::byte> payload;
  };

  Network(Chance& chance, const Time& now);
  // Its storm is a steady loss, of so many percent, that outlasts any transfer.
  Network(Chance& chance, const Time& now, unsigned loss);

  Duration storm_length() const { return storm_length_; }
  // From then on, no harmed packet is under way.
  Time calm_at() const { return Time{} + storm_length_ + weather_.longest_detour + latency_; }
  bool has_done_harm() const { return has_done_harm_; }
  // Of every packet that has arrived, and its time.
  std::uint64_t digest() const { return digest_; }
  std::uint64_t corrupt_packets() const { return corrupt_packets_; }
  std::uint64_t bytes_sent() const { return bytes_sent_; }

  std::unique_ptr<wire::Path> open_path(const wire::Route& route, std::uint32_t window);
  void send(const wire::Route& route, Bytes packet);
  // Puts what has been lent or sent on its way.
  void flush();
  // The host has been killed. What it has lent since the last flush never leaves.
  void unplug(unsigned host) { unplugged_.set(host); }

  Time next_arrival() const { return under_way_.empty() ? never : under_way_.begin()->first; }
  // The next that is due and has a sound ICRC.
  std::optional<Frame> receive();

 private:
  class Path;

  // Shares are in percent.
  struct Weather {
    unsigned loss = 0;
    unsigned burst = 0;  // That a loss is followed by another.
    unsigned duplication = 0;
    unsigned corruption = 0;
    unsigned detours = 0;
    unsigned congestion_marks = 0;
    unsigned full_link = 0;
    Duration longest_detour{};
  };

  // One host hears nothing for a while, and perhaps is not heard either.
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
