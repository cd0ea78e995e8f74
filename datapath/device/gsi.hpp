#pragma once

#include <memory>
#include <vector>

#include "cm/agent.hpp"
#include "port/port_monitor.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// The sending side of QP 1, the general services interface. It uses the links of one lane, and is
// covered by the connection manager's lock.
class Gsi final : public cm::Host {
 public:
  Gsi(Lane& lane, fabric::Registry& registry, PortMonitor& port)
      : lane_{lane}, registry_{registry}, port_{port} {}

  wire::CommId next_id() override;
  std::unique_ptr<cm::MadSender> sender_for(const wire::Route& route) override;

  // A link may be full, or have yet to find its peer. Then messages wait for more tries.
  void send_waiting();
  bool has_waiting() const { return !waiting_.empty(); }
  // From now on it takes no lane's lock, and reaches only the hosts that it can without one. Peers
  // on this host see the process end.
  void bypass_lane() { bypasses_lane_ = true; }

 private:
  class MadSender;
  using SharedPath = std::shared_ptr<wire::Path>;

  struct PendingMad {
    SharedPath path;
    wire::MadPacket packet;
    Time give_up_at;
  };

  template <class Open>
  SharedPath open_path(Open open);
  void send(SharedPath path, const wire::Mad& mad);
  bool try_send(const PendingMad& pending);

  Lane& lane_;
  fabric::Registry& registry_;
  PortMonitor& port_;
  // No block is given back, so an ID leads to this process for as long as it lives.
  std::vector<std::shared_ptr<const fabric::Registry::Block>> blocks_;
  std::uint32_t ids_used_ = 0;
  wire::Psn next_psn_;
  bool bypasses_lane_ = false;
  std::vector<PendingMad> waiting_;
};

}  // namespace verbena
