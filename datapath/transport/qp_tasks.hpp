#pragma once

#include <cstdint>
#include <memory>

#include "objects/qp.hpp"
#include "transport/task_context.hpp"
#include "wire/headers.hpp"
#include "wire/path.hpp"

namespace verbena {

// Why a task has stopped. They are in order of how soon it wants to run again.
enum class TaskResult : std::uint8_t {
  idle,     // It has nothing to do until a packet, a post or a deadline.
  blocked,  // The link is full.
  yielded,  // It has used up its turn.
};

inline constexpr std::uint32_t packets_per_turn = 64;

using Count = TransportCounters;

// The tasks of one QP. RcTasks has those of RC and XRC, and UnreliableTasks those of UC and UD.
//
// They exist from RTR until RESET or destroy, and hold a reference to the QP for all that time. So
// no packet, timer or turn can outlive the QP.
class QpTasks {
 public:
  QpTasks(const QpTasks&) = delete;
  virtual ~QpTasks();

  // The scheduler calls these.

  // For every modify after the one to RTR. `new_path` is null unless the QP gets one. If this
  // throws, nothing has changed.
  virtual void modify(const ibv_qp_attr& attr, std::unique_ptr<wire::Path> new_path) = 0;
  // Whether the packet is of the QP's service, and goes in a direction that the QP takes.
  bool accepts(const wire::Packet& packet) const;
  virtual void on_packet(const wire::Packet& packet, const wire::Route& route, bool may_wait) = 0;
  virtual void on_receipt(const wire::Receipt& /*receipt*/) {}
  virtual void on_post() {}
  virtual bool allows_batching() { return false; }
  // Gives each task one turn.
  virtual TaskResult run() = 0;
  // For a QP that is in ERR, or about to be reset or destroyed.
  virtual void stop() = 0;
  // Whether a completion or an error is being held back until the link has sent the ACK or NAK.
  virtual bool awaits_transmit() const { return false; }
  virtual void on_transmitted() {}
  // When to run even if nothing happens.
  virtual Time deadline() const { return never; }
  // Replaces the first PSNs in `attr` with the current ones.
  virtual void report_psns(ibv_qp_attr& attr) const = 0;

  // The tasks use the rest.

  bool is_live() const { return qp.state() != IBV_QPS_ERR; }
  std::uint32_t mtu() const { return path ? bytes_of(qp.attr().path_mtu) : context.port_mtu; }
  // The packets in a turn of an RC task. A long turn has as many bytes at any MTU.
  std::uint32_t turn_length() const {
    return packets_per_turn * (path->traits().wants_long_turns ? wire::max_mtu / mtu() : 1);
  }
  // For a message of one packet.
  wire::Bth bth(wire::Operation operation, wire::Psn psn) const {
    return {.opcode = opcode_for(qp.service(), operation),
            .destination = wire::Qpn{qp.attr().dest_qp_num},
            .psn = psn};
  }
  // Adds to both the lane's counter and the QP's.
  void count(std::uint64_t TransportCounters::*counter, std::uint64_t amount = 1) {
    context.counters.*counter += amount;
    qp.counters().transport.*counter += amount;
  }
  // For a packet that has been built in a buffer from `lender`.
  void on_built(wire::Path& lender, Bytes packet, std::size_t payload_size) {
    ++context.packets_sent;
    ++qp.counters().traffic.sent_pkts;
    qp.counters().traffic.sent_payload_bytes += payload_size;
    if (context.is_captured) [[unlikely]]
      lender.on_packet_built(packet);
  }
  // Each ends the oldest request in the send queue.
  void complete_send() {
    note("completes wr_id {}", qp.sq().front().wr_id);
    if (qp.sq().front().operation == wire::Operation::send) count(&Count::rdma_sends);
    qp.complete_send();
  }
  [[gnu::cold]] void fail_send(TransportError error);
  // Adds to the trace, if this QP is being traced. Arguments are copied, so that the caller's can
  // stay in registers.
  template <class... Args>
  void note(fmt::format_string<Args...> format, Args... arguments) const {
    if (trace) [[unlikely]]
      write_note<Args...>(format, arguments...);
  }

  Qp& qp;
  TaskContext& context;
  Trace* const trace;                // Null unless this QP is being traced.
  std::unique_ptr<wire::Path> path;  // Null for UD, where each request names its destination.

 protected:
  QpTasks(Ref<Qp> reference, TaskContext& lane_context, std::unique_ptr<wire::Path> first_path);

  // The start of `on_packet`. Counts the packet, and returns false if the QP is in ERR.
  bool admit(const wire::Packet& packet);
  // The end of `run`. Does what the SQD, SQE and ERR states require.
  TaskResult end_turn(TaskResult result) {
    if (qp.state() <= IBV_QPS_RTS) [[likely]]
      return result;
    drain_or_flush();
    return is_live() ? result : TaskResult::idle;
  }
  // Completes the queued requests with an error, as the SQE and ERR states require.
  [[gnu::noinline]] void flush_queues();

 private:
  [[gnu::noinline]] void drain_or_flush();
  virtual bool has_outstanding_request() const = 0;

  template <class... Args>
  [[gnu::cold, gnu::noinline]] void write_note(fmt::format_string<Args...> format,
                                               Args... arguments) const {
    trace->note<Args...>(qp.number(), format, std::move(arguments)...);
  }

  const Ref<Qp> reference_;
  bool is_established_ = false;
  bool has_reported_lost_cq_ = false;
};

}  // namespace verbena
