#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <variant>

#include "base/bytes.hpp"
#include "base/limits.hpp"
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

struct SendWqe {
  // Binding and invalidating send no packet.
  bool is_local() const { return operation == wire::Operation::none; }
  // For all but datagrams and binds. A READ or WRITE uses its address and key only.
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
  TransportError error =
      TransportError::none;       // Set by the requester, if it cannot carry the request out.
  std::uint32_t extra_value = 0;  // The immediate data, or the key to invalidate.
  wire::Srqn srq{};
  std::variant<wire::AtomicEth, DatagramTarget, Mw::Bind> target;

  // The requester fills these in when it starts the request.
  wire::Psn first_psn;
  std::uint32_t packets = 0;  // For a READ, those of the response.
};

// The verb through which requests come.
enum class Posting : std::uint8_t {
  list,         // ibv_post_send: those before a refused one stay posted.
  batch,        // ibv_wr_complete: all or none.
  type_1_bind,  // ibv_bind_mw.
};

class SendQueue : public WorkQueue<SendWqe> {
 public:
  // The ibv_qp_create_send_ops_flags that a QP of this service takes.
  static std::uint64_t operations_of(wire::Service service);

  SendQueue(wire::Service service, const QueueSize& wanted, const Limits& limits, const Pd* pd);

  // Returns 0 or an errno, and changes nothing when it refuses.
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
