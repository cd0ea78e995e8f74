#include "simulation/network.hpp"

#include <boost/container_hash/hash.hpp>

#include <algorithm>

#include "wire/cursor.hpp"
#include "wire/icrc.hpp"

namespace verbena::simulation {

wire::Gid address_of(unsigned host) {
  return wire::Gid::from_ip(
      std::array{std::byte{198}, std::byte{18}, std::byte{0}, static_cast<std::byte>(host + 1)});
}

unsigned host_at(const wire::Gid& address) {
  return std::to_integer<unsigned>(address.bytes.back()) - 1;
}

class Network::Path final : public wire::Path {
 public:
  Path(Network& network, const wire::Route& route, std::uint32_t window)
      : network_{network}, route_{route}, window_{window} {}

  std::size_t lend(std::span<wire::Buffer> buffers) override {
    if (network_.strikes(network_.weather_.full_link))
      buffers = buffers.first(network_.chance_.below(buffers.size()));
    for (wire::Buffer& buffer : buffers) buffer.data = network_.lend(route_, buffer.size);
    return buffers.size();
  }
  std::uint32_t window(std::uint32_t /*mtu*/) const override { return window_; }

 private:
  Network& network_;
  const wire::Route route_;
  const std::uint32_t window_;
};

Network::Network(Chance& chance, const Time& now)
    : chance_{chance},
      now_{now},
      latency_{1us + chance.up_to(40us)},
      storm_length_{1ms + chance.up_to(chance.percent(80) ? 30ms : 1s)} {
  if (chance.percent(20)) return;  // No faults, so they cannot explain any timeout.
  const auto share = [&] { return chance.one_of({0U, 0U, 1U, 5U, 20U}); };
  weather_ = {share(), chance.one_of({0U, 70U}),
              share(), share(),
              share(), share(),
              share(), chance.one_of<Duration>({20us, 300us, 5ms})};
  while (chance.percent(25)) {
    const Time from = Time{} + chance.up_to(storm_length_);
    partitions_.push_back(
        {chance.below(max_hosts), chance.percent(50), from, from + chance.up_to(storm_length_)});
  }
}

Network::Network(Chance& chance, const Time& now, unsigned loss)
    : chance_{chance},
      now_{now},
      latency_{1us + chance.up_to(40us)},
      storm_length_{1h},
      weather_{.loss = loss} {}

std::unique_ptr<wire::Path> Network::open_path(const wire::Route& route, std::uint32_t window) {
  return std::make_unique<Path>(*this, route, window);
}

void Network::send(const wire::Route& route, Bytes packet) {
  std::ranges::copy(packet, lend(route, packet.size()));
}

std::byte* Network::lend(const wire::Route& route, std::size_t size) {
  return lent_.emplace_back(Frame{{route}, std::vector<std::byte>(size + wire::icrc_size)})
      .payload.data();
}

void Network::flush() {
  for (Frame& frame : lent_) {
    if (unplugged_[host_at(frame.envelope.route.source)]) continue;
    bytes_sent_ += frame.payload.size();
    write_icrc(frame.envelope, frame.payload);
    if (strikes(weather_.duplication)) launch(frame);
    launch(std::move(frame));
  }
  lent_.clear();
}

bool Network::strikes(unsigned share) {
  const bool does = now_ < Time{} + storm_length_ && share != 0 && chance_.percent(share);
  has_done_harm_ = has_done_harm_ || does;
  return does;
}

bool Network::is_lost(const wire::Route& route) {
  const bool is_cut_off = std::ranges::any_of(partitions_, [&](const Partition& one) {
    return now_ >= one.from && now_ < one.until &&
           (one.host == host_at(route.destination) ||
            (one.is_both_ways && one.host == host_at(route.source)));
  });
  if (is_cut_off) return strikes(100);
  return has_just_lost_ = strikes(std::max(weather_.loss, has_just_lost_ ? weather_.burst : 0));
}

void Network::launch(Frame frame) {
  if (is_lost(frame.envelope.route)) return;
  if (strikes(weather_.corruption)) {
    std::byte& victim = frame.payload[chance_.below(frame.payload.size())];
    victim ^= std::byte{1} << chance_.below(8);
  }
  if (strikes(weather_.congestion_marks))
    frame.envelope.route.traffic_class = wire::Route::congestion_experienced;
  const Duration detour = strikes(weather_.detours) ? chance_.up_to(weather_.longest_detour) : 0ns;
  under_way_.emplace(now_ + latency_ + detour, std::move(frame));
}

std::optional<Network::Frame> Network::receive() {
  while (next_arrival() <= now_) {
    Frame frame = std::move(under_way_.extract(under_way_.begin()).mapped());
    boost::hash_combine(digest_, now_.time_since_epoch().count());
    boost::hash_combine(
        digest_, wire::Reader{frame.packet().data() + frame.packet().size()}.get<std::uint32_t>());
    if (unplugged_[host_at(frame.envelope.route.destination)]) continue;
    if (icrc_matches(frame.envelope, frame.payload)) return frame;
    ++corrupt_packets_;
  }
  return std::nullopt;
}

}  // namespace verbena::simulation
