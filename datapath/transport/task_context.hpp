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

// Finds the paths for a UD datagram: one for a single QP, and any number for a multicast group.
class Router {
 public:
  virtual ~Router() = default;
  // The result is valid until the next call. It is empty if the destination cannot be reached.
  virtual std::span<wire::Path* const> paths_to(const DatagramTarget& target,
                                                TaskContext& context) = 0;
};

// Is told of each error before the QP reacts to it, so that --log can explain it.
class ErrorObserver {
 public:
  virtual ~ErrorObserver() = default;
  // The QP's oldest request is about to fail.
  virtual void on_failed_send(Qp& qp, TransportError error) noexcept = 0;
  virtual void on_refusal(Qp& qp, const wire::Packet& request, TransportError error) noexcept = 0;
  virtual void on_lost_cq(Qp& qp) noexcept = 0;
  virtual void on_modified(const Qp& qp, ibv_qp_state before) noexcept = 0;
  virtual void on_refused_post(const Qp& qp, const char* verb, std::uint64_t wr_id,
                               const char* reason) noexcept = 0;
};

// What the tasks of all QPs in one lane share. The lane sets `now`, as tasks never read a clock.
struct TaskContext : MemoryAccess {
  static constexpr std::size_t staging_size = wire::max_send_burst * wire::max_mtu;

  TaskContext(Objects& device_objects, Router& datagram_router, GuardedCopy copy, Trace* lane_trace)
      : MemoryAccess{device_objects, copy, lane_trace},
        objects{device_objects},
        router{datagram_router},
        trace{lane_trace} {}

  Objects& objects;
  Router& router;
  Trace* const trace;  // Null without --trace.
  ErrorObserver* observer = nullptr;
  bool is_captured = false;  // Under --pcap, each packet is passed to `Path::on_packet_built`.
  bool is_infiniband = false;
  Time now{};
  std::uint32_t port_mtu = wire::max_mtu;
  TransportCounters counters;
  std::uint64_t packets_sent = 0;
  std::uint64_t acks_sent = 0;  // How many of `packets_sent` were ACKs or NAKs.
  SharedWindows shared_windows;
  // What is left of the budgets that all reorder buffers, and all receive backlogs, share.
  std::uint32_t reorder_room = 2048;     // In packets.
  std::size_t backlog_room = 16U << 20;  // In bytes.
  wire::PausedQps paused_qps;
  // Holds the payload of a burst that is read from memory which may have been unmapped.
  Storage<std::byte> staging{staging_size, std::pmr::new_delete_resource()};
  // A packet that is to be dropped is built here.
  Storage<std::byte> discard_buffer{wire::max_packet_size, std::pmr::new_delete_resource()};
};

}  // namespace verbena
