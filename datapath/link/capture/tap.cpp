#include "link/capture/tap.hpp"

namespace verbena::capture {
namespace {

class TappedPath final : public wire::Path {
 public:
  TappedPath(CaptureFile& file, std::unique_ptr<wire::Path> path, const wire::Route& route)
      : file_{file}, path_{std::move(path)}, route_{route} {}

  void show(Bytes packet) override { file_.add(packet, route_, Direction::sent); }

  std::size_t lend(std::span<wire::Buffer> buffers) override { return path_->lend(buffers); }
  std::uint32_t window(std::uint32_t mtu) const override { return path_->window(mtu); }
  bool can_be_overrun() const override { return path_->can_be_overrun(); }
  void leave_receipt(wire::Qpn responder, wire::Psn psn) override {
    path_->leave_receipt(responder, psn);
  }
  void publish() override { path_->publish(); }
  bool is_waiting_for_peer() override { return path_->is_waiting_for_peer(); }
  bool may_lose() const override { return path_->may_lose(); }

 private:
  CaptureFile& file_;
  const std::unique_ptr<wire::Path> path_;
  const wire::Route route_;
};

}  // namespace

std::unique_ptr<wire::Path> Tap::wrap(std::unique_ptr<wire::Path> path, const wire::Route& route) {
  return std::make_unique<TappedPath>(file_, std::move(path), route);
}

void Tap::on_arrivals(std::span<const Arrival> arrivals) {
  wire::Packet packet;
  for (const Arrival& arrival : arrivals) {
    if (arrival.is_bounce() || !parse(arrival.packet, packet)) continue;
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
