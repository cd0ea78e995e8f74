#pragma once

#include <memory>
#include <unordered_map>

#include "link/capture/capture_file.hpp"
#include "link/link.hpp"

namespace verbena::capture {

// Records one lane's packets as its transport sees them, so injected faults look like faults of the
// network. A packet between two QPs of this process is recorded once, on receipt.
class Tap {
 public:
  explicit Tap(CaptureFile& file) : file_{file} {}

  std::unique_ptr<wire::Path> wrap(std::unique_ptr<wire::Path> path, const wire::Route& route);
  [[gnu::noinline]] void on_arrivals(std::span<const Arrival> arrivals);

  // On shared memory, the packets of a connection carry no addresses, so the tap remembers each
  // QP's route.
  void on_connect(wire::Qpn qpn, const wire::Route& route) { routes_[qpn] = route; }
  void on_destroy(wire::Qpn qpn) { routes_.erase(qpn); }

 private:
  wire::Route route_to(wire::Qpn qpn) const;

  CaptureFile& file_;
  std::unordered_map<wire::Qpn, wire::Route> routes_;  // From each QP to its peer.
};

}  // namespace verbena::capture
