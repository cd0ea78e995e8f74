#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <variant>

#include "base/bytes.hpp"
#include "base/limits.hpp"
#include "base/newer_verbs.hpp"
#include "memory/mw.hpp"
#include "objects/ah.hpp"
#include "objects/transport_error.hpp"
#include "objects/work_queue.hpp"
#include "wire/headers.hpp"

namespace verbena {

// Where a datagram goes.
struct DatagramTarget {
  Destination destination;
  wire::Qpn qpn{};
  wire::Qkey qkey{};
};

// What a FLUSH applies to.
struct FlushTarget {
  wire::Feth feth;
  wire::Reth reth;
};

// ibv_send_wr has no fields for a FLUSH, which only ibv_wr_flush can post. So its arguments reach
// the send queue in the fields of an atomic.
inline ibv_send_wr flush_request(std::uint32_t rkey, Range range, wire::Feth feth) {
  const std::uint64_t kind = static_cast<unsigned>(feth.level) << 8 | feth.placement;
  return {.opcode = newer::wr_flush, .wr = {.atomic = {range.start, range.length, kind, rkey}}};
}

// A posted send request, with the state that the requester keeps for it.
struct SendWqe {
  // MW binds and local invalidations are local operations, which send no packet.
  bool is_local() const { return operation == wire::Operation::none; }
  // The remote target of any request but a datagram, a FLUSH or a bind. A READ or WRITE uses only
  // the address and the R_Key.
  const wire::AtomicEth& remote() const { return *std::get_if<wire::AtomicEth>(&target); }
  wire::Psn end_psn() const { return first_psn + packets; }

  std::uint64_t wr_id = 0;
  std::uint32_t length = 0;
  ibv_wc_opcode completes_as{};
  wire::Operation operation = wire::Operation::none;
  wire::Extra extra = wire::Extra::none;
  std::uint8_t num_sge = 0;
  bool is_inline = false;
  bool signaled = false;
  bool solicited = false;
  bool fenced = false;
  // Set by the requester if it cannot carry out the request.
  TransportError error = TransportError::none;
  std::uint32_t extra_value = 0;  // The immediate data, or the key to invalidate.
  wire::Srqn srq{};
  std::variant<wire::AtomicEth, DatagramTarget, FlushTarget, Mw::Bind> target;
  std::optional<std::uint32_t> checksum;  // See changed_buffers.hpp.

  // The requester fills these in when it starts the request.
  wire::Psn first_psn;
  std::uint32_t packets = 0;  // For a READ, this counts the response packets.
};

// The verb that posted a request.
enum class Posting : std::uint8_t {
  list,         // ibv_post_send: the requests before a refused one stay posted.
  batch,        // ibv_wr_complete: either all requests are posted or none is.
  type_1_bind,  // ibv_bind_mw.
};

// A QP's send queue. It validates each work request, and stores it as a SendWqe.
class SendQueue : public WorkQueue<SendWqe> {
 public:
  // Returns the ibv_qp_create_send_ops_flags that a QP of this transport service supports.
  static std::uint64_t operations_of(wire::Service service);

  SendQueue(wire::Service service, const QueueSize& wanted, const Limits& limits, const Pd* pd);

  // Returns 0 or an errno. A refused request leaves the queue unchanged.
  int post(const ibv_send_wr& request, Posting posting);
  MutableBytes inline_data(Index index) { return std::as_writable_bytes(room(index)); }

 private:
  bool set_target(SendWqe& wqe, const ibv_send_wr& request, Posting posting) const;
  bool set_length(SendWqe& wqe, std::span<const ibv_sge> list) const;

  wire::Service service_;
  Protection protection_;
  std::uint32_t max_message_size_;
  SendWqe refused_;
};

}  // namespace verbena
