#include "link/capture/tap.hpp"

namespace verbena::capture {
namespace {

// Wraps a path to record each packet that is sent through it.
class TappedPath final : public wire::ForwardingPath {
 public:
  TappedPath(CaptureFile& file, std::unique_ptr<wire::Path> path, const wire::Route& route)
      : ForwardingPath{std::move(path)}, file_{file}, route_{route} {}

  void on_packet_built(Bytes packet) override { file_.add(packet, route_, Direction::sent); }

 private:
  CaptureFile& file_;
  const wire::Route route_;
};

}  // namespace

std::unique_ptr<wire::Path> Tap::wrap(std::unique_ptr<wire::Path> path, const wire::Route& route) {
  return std::make_unique<TappedPath>(file_, std::move(path), route);
}

void Tap::on_arrivals(std::span<const Arrival> arrivals) {
  wire::Packet packet;
  for (const Arrival& arrival : arrivals) {
    if (arrival.is_icmp_error() || !parse(arrival.packet, packet)) continue;
    const bool has_route = arrival.route.destination != wire::Gid{};
    file_.add(arrival.packet, has_route ? arrival.route : route_to(packet.bth.destination),
              Direction::received);
  }
}

wire::Route Tap::route_to(wire::Qpn qpn) const {
  const auto found = routes_.find(qpn);
  if (found == routes_.end()) return {wire::Gid::wildcard(true), wire::Gid::wildcard(true)};
  wire::Route route = found->second;
  std::swap(route.source, route.destination);
  return route;
}

}  // namespace verbena::capture
