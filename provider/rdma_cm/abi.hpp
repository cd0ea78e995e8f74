#pragma once

// rdma_user_cm.h declares the commands that librdmacm writes to the kernel. It needs these two
// headers to be included first.
#include <netinet/in.h>
#include <sys/socket.h>
// clang-format off
#include <rdma/rdma_user_cm.h>
// clang-format on

#include <cstdint>

namespace verbena::provider::rdma_cm {

// The values of enum rdma_cm_event_type, whose header cannot be included together with the
// kernel's.
enum class EventType : std::uint32_t {
  addr_resolved = 0,
  addr_error = 1,
  route_resolved = 2,
  connect_request = 4,
  connect_response = 5,
  unreachable = 7,
  rejected = 8,
  established = 9,
  disconnected = 10,
  device_removal = 11,
  multicast_join = 12,
  timewait_exit = 15,
  user = 18,
  internal = 19,  // librdmacm sends this to itself, as when rdma_resolve_addrinfo has finished.
};

// Commands that are newer than the oldest kernel headers with which verbena builds.
inline constexpr std::uint32_t resolve_ib_service_command = 23;
inline constexpr std::uint32_t write_cm_event_command = 24;

// The start of the request of `resolve_ib_service_command`.
struct ResolveIbService {
  std::uint32_t id = 0;
};

struct WriteCmEvent {
  std::uint32_t id = 0;
  std::uint32_t reserved = 0;
  EventType event{};
  std::int32_t status = 0;
  std::uint64_t argument = 0;
};

// The Q_Key of every UD QP that the CM sets up.
inline constexpr std::uint32_t udp_qkey = 0x01234567;

}  // namespace verbena::provider::rdma_cm
