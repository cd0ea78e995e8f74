#pragma once

#include <array>
#include <optional>
#include <string>

#include "control/inject_request.hpp"
#include "device/connection_manager.hpp"

namespace verbena {

// Makes the device fail as an adapter would, with the same events and completions.
class EventInjector {
 public:
  EventInjector(Objects& objects, const Lanes& lanes, PortMonitor& port, ConnectionManager& cm)
      : objects_{objects}, lanes_{lanes}, port_{port}, cm_{cm} {}

  // Says what it has done, or throws an Error if there was nothing to strike.
  std::string inject(const InjectRequest& incident);

  // A context that was opened before the last of them is of no more use.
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
