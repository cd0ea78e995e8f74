#pragma once

#include <memory>
#include <unordered_map>

#include "link/capture/capture_file.hpp"
#include "link/link.hpp"

namespace verbena::capture {

// Records the packets of one lane as its transport sees them, so injected faults look like the
// network's. A packet between two QPs of this process is recorded once, as it comes in.
class Tap {
 public:
  explicit Tap(CaptureFile& file) : file_{file} {}

  std::unique_ptr<wire::Path> wrap(std::unique_ptr<wire::Path> path, const wire::Route& route);
  [[gnu::noinline]] void on_arrivals(std::span<const Arrival> arrivals);

  // On shared memory, the packets of a connection carry no addresses.
  void on_connect(wire::Qpn qpn, const wire::Route& route) { routes_[qpn] = route; }
  void on_destroy(wire::Qpn qpn) { routes_.erase(qpn); }

 private:
  wire::Route route_to(wire::Qpn qpn) const;

  CaptureFile& file_;
  std::unordered_map<wire::Qpn, wire::Route> routes_;  // From each QP to its peer.
};

}  // namespace verbena::capture
