#pragma once

#include <array>
#include <optional>
#include <string>

#include "control/inject_request.hpp"
#include "device/connection_manager.hpp"

namespace verbena {

// Injects the failures that `verbena inject` asks for. They produce the same async events and
// completions as on a hardware adapter.
class EventInjector {
 public:
  EventInjector(Objects& objects, const Lanes& lanes, PortMonitor& port, ConnectionManager& cm)
      : objects_{objects}, lanes_{lanes}, port_{port}, cm_{cm} {}

  // Returns a description of what was done. Throws an Error if no object matched the request.
  std::string inject(const InjectRequest& request);

  // Counts the injected device failures. A context that was opened before the latest one is
  // unusable.
  unsigned device_failures() const { return device_failures_.load(); }

 private:
  std::vector<Ref<Qp>> find_qps(std::optional<wire::Qpn> number = {});
  std::size_t fail(std::span<const Ref<Qp>> qps, TransportError error);
  std::size_t fail_cqs(std::optional<wire::Qpn> number);

  Objects& objects_;
  const Lanes& lanes_;
  PortMonitor& port_;
  ConnectionManager& cm_;
  std::atomic<unsigned> device_failures_{0};
};

}  // namespace verbena
