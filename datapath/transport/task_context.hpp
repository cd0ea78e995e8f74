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

struct TaskContext;

// Finds the ways that a datagram takes: one to a QP, and any number to a multicast group.
class Router {
 public:
  virtual ~Router() = default;
  // Valid until the next call. None if the destination cannot be reached.
  virtual std::span<wire::Path* const> paths_to(const DatagramTarget& target,
                                                TaskContext& context) = 0;
};

// Hears of each fault before the QP reacts to it, in order to explain it.
class ErrorObserver {
 public:
  virtual ~ErrorObserver() = default;
  virtual void on_failed_send(Qp& qp, TransportError error) noexcept = 0;  // Of its oldest request.
  virtual void on_refusal(Qp& qp, const wire::Packet& request, TransportError error) noexcept = 0;
  virtual void on_lost_cq(Qp& qp) noexcept = 0;
  virtual void on_modified(const Qp& qp, ibv_qp_state before) noexcept = 0;
  virtual void on_refused_post(const Qp& qp, const char* verb, std::uint64_t wr_id,
                               const char* reason) noexcept = 0;
};

// What the tasks of all QPs in one lane share. The lane sets `now`, as tasks never read a clock.
struct TaskContext : MemoryAccess {
  static constexpr std::size_t staging_size = wire::max_burst * wire::max_mtu;

  TaskContext(Objects& device_objects, Router& datagram_router, GuardedCopy copy, Trace* lane_trace)
      : MemoryAccess{device_objects, copy, lane_trace},
        objects{device_objects},
        router{datagram_router},
        trace{lane_trace} {}

  Objects& objects;
  Router& router;
  Trace* const trace;  // Null without --trace.
  ErrorObserver* observer = nullptr;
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
  Storage<std::byte> discard_buffer{wire::max_packet_size, std::pmr::new_delete_resource()};
};

}  // namespace verbena
