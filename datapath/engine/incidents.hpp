#pragma once

#include <array>
#include <optional>
#include <string>

#include "engine/connection_manager.hpp"

namespace verbena {

// What `verbena inject` asks of a process.
struct Incident {
  enum class Kind : std::uint8_t { qp_fatal, cq_error, port_down, port_up, device_fatal };
  static constexpr std::array<std::string_view, 5> names{"qp-fatal", "cq-error", "port-down",
                                                         "port-up", "device-fatal"};

  // As a control request.
  static Incident parse(const std::string& request);
  std::string to_string() const;

  Kind kind{};
  std::optional<wire::Qpn> qp;  // If set, it strikes only this QP, or its CQs.
};

// Makes the device fail as an adapter would, with the same events and completions.
class Incidents {
 public:
  Incidents(Objects& objects, const Lanes& lanes, PortMonitor& port, ConnectionManager& cm)
      : objects_{objects}, lanes_{lanes}, port_{port}, cm_{cm} {}

  // Says what it has done, or throws an Error if there was nothing to strike.
  std::string bring_about(const Incident& incident);

  // A context that was opened before the last of them is of no more use.
  unsigned device_failures() const { return device_failures_.load(); }

 private:
  std::vector<Ref<Qp>> find_qps(std::optional<wire::Qpn> number = {});
  std::size_t fail(std::span<const Ref<Qp>> qps, Fault fault);
  std::size_t fail_cqs(std::optional<wire::Qpn> number);

  Objects& objects_;
  const Lanes& lanes_;
  PortMonitor& port_;
  ConnectionManager& cm_;
  std::atomic<unsigned> device_failures_{0};
};

}  // namespace verbena
