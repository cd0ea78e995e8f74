#pragma once

#include <memory>
#include <vector>

#include "cm/agent.hpp"
#include "port/port_monitor.hpp"
#include "progress/lanes.hpp"

namespace verbena {

// The sending side of QP 1, the general services interface (GSI). It uses the links of one lane,
// and is protected by the connection manager's lock.
class Gsi final : public cm::Host {
 public:
  Gsi(Lane& lane, fabric::Registry& registry, PortMonitor& port)
      : lane_{lane}, registry_{registry}, port_{port} {}

  wire::CommId next_id() override;
  std::unique_ptr<cm::MadSender> sender_for(const wire::Route& route) override;

  // Tries again to send the MADs that are queued because their link was full or had not yet found
  // the peer.
  void send_waiting();
  bool has_waiting() const { return !waiting_.empty(); }
  // After this call, sending takes no lane lock, and so reaches only the hosts that the link can
  // reach without one. Peers on this host get no MAD, but they see the process exit.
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
  // Blocks are never released, so MADs for an ID reach this process for as long as it lives.
  std::vector<std::shared_ptr<const fabric::Registry::Block>> blocks_;
  std::uint32_t ids_used_ = 0;
  wire::Psn next_psn_;
  bool bypasses_lane_ = false;
  std::vector<PendingMad> waiting_;
};

}  // namespace verbena
