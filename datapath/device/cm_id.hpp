#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "wire/mad.hpp"

namespace verbena {

// An rdma_cm_id, as the engine sees it. The provider implements it.
class CmId {
 public:
  // The values and the names are those of Linux.
  enum class State : std::uint8_t {
    idle = 0,
    addr_resolved = 2,
    route_resolved = 4,
    connect = 5,
    disconnect = 6,
    addr_bound = 7,
    listen = 8,
  };
  static constexpr auto state_names =
      std::to_array<std::string_view>({"IDLE", "", "ADDR_RESOLVED", "", "ROUTE_RESOLVED", "CONNECT",
                                       "DISCONNECT", "ADDR_BOUND", "LISTEN"});

  struct End {
    wire::Gid address;
    std::uint16_t port = 0;
  };
  struct Summary {
    std::uint32_t handle = 0;
    State state{};
    bool has_device = false;
    wire::PortSpace space{};
    wire::Service transport{};
    wire::Qpn qpn{};  // 0 until the ID connects or accepts.
    End source;
    End destination;
  };

  virtual ~CmId() = default;
  // Both are called under the connection manager's lock.
  virtual Summary summary() const = 0;
  virtual void on_device_failure() = 0;
};

}  // namespace verbena
