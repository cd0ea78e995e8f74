#pragma once

#include <cstdint>
#include <span>

#include "base/counters.hpp"
#include "base/time.hpp"
#include "memory/scatter_list.hpp"
#include "objects/objects.hpp"
#include "transport/congestion/shared_window.hpp"
#include "wire/packet.hpp"
#include "wire/path.hpp"

namespace verbena {

struct World;

// Finds the ways that a datagram takes: one to a QP, and any number to a multicast group.
class Router {
 public:
  virtual ~Router() = default;
  // Valid until the next call. None if the destination cannot be reached.
  virtual std::span<wire::Path* const> paths_to(const DatagramTarget& target, World& world) = 0;
};

// Hears of each fault before the QP reacts to it, in order to explain it.
class Witness {
 public:
  virtual ~Witness() = default;
  virtual void on_failed_send(Qp& qp, Fault fault) noexcept = 0;  // Of its oldest request.
  virtual void on_refusal(Qp& qp, const wire::Packet& request, Fault fault) noexcept = 0;
  virtual void on_lost_cq(Qp& qp) noexcept = 0;
  virtual void on_modified(const Qp& qp, ibv_qp_state before) noexcept = 0;
  virtual void on_refused_post(const Qp& qp, const char* verb, std::uint64_t wr_id,
                               const char* reason) noexcept = 0;
};

// The world, as the tasks of one lane see it. The time is put here; they never read a clock.
struct World : MemoryAccess {
  static constexpr std::size_t staging_size = wire::max_burst * wire::max_mtu;

  World(Objects& device_objects, Router& datagram_router, GuardedCopy copy)
      : MemoryAccess{device_objects, copy}, objects{device_objects}, router{datagram_router} {}

  Objects& objects;
  Router& router;
  Witness* witness = nullptr;
  bool is_captured = false;  // Paths are shown their packets.
  Time now{};
  std::uint32_t port_mtu = wire::max_mtu;
  TransportCounters counters;
  std::uint64_t packets_sent = 0;
  std::uint64_t acks_sent = 0;  // Of those.
  SharedWindows shared_windows;
  // Both are for all QPs together.
  std::uint32_t reorder_room = 2048;     // In packets.
  std::size_t backlog_room = 16U << 20;  // In bytes.
  wire::PausedQps backlogged_qps;
  // For a burst from memory that may have holes, on its way out.
  Storage<std::byte> staging{staging_size, std::pmr::new_delete_resource()};
  // Where a packet is built that is to be dropped.
  Storage<std::byte> waste{wire::max_packet_size, std::pmr::new_delete_resource()};
};

}  // namespace verbena
