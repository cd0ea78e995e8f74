#pragma once

#include <cstdint>
#include <optional>

#include "objects/ring.hpp"
#include "transport/message.hpp"
#include "transport/qp_tasks.hpp"
#include "wire/packet.hpp"

namespace verbena {

// The responder's latest READs and atomics, up to max_dest_rd_atomic of them. Each is kept until
// its response has been sent, and after that until its slot is needed. A duplicate request can then
// be answered without being executed twice.
class ResponderResources {
 public:
  explicit ResponderResources(std::uint32_t max_dest_rd_atomic) : resources_{max_dest_rd_atomic} {}

  bool has_room() const;
  bool are_owed() const { return owed_from_ != resources_.tail(); }

  // Makes room for a higher max_dest_rd_atomic.
  void grow(std::uint32_t max_dest_rd_atomic) { resources_.grow(max_dest_rd_atomic); }

  // For a request that has been executed. `original` is the result of an atomic.
  void add(const wire::Packet& request, const Accessor& accessor, std::uint32_t packets,
           std::uint64_t original, std::uint32_t msn);
  // Queues the response again. Returns false if the duplicate matches no request that is still
  // kept.
  bool replay(const wire::Packet& duplicate, std::uint32_t mtu);

  struct Outcome {
    TaskResult result = TaskResult::idle;
    // Set if a READ's memory has been deregistered. All queued responses are then dropped.
    std::optional<wire::Psn> lost_access_at;
  };
  // Sends the queued responses, oldest first, and stops soon after `most` packets.
  Outcome send(QpTasks& tasks, std::uint32_t most);

 private:
  struct Resource {
    wire::Operation operation{};
    bool was_answered = false;
    std::uint32_t msn = 0;
    std::uint64_t original = 0;
    // The original request.
    Accessor accessor;  // On XRC it differs from request to request.
    wire::Psn first_psn;
    std::uint32_t packets = 0;
    // The response that is being sent. For a duplicate READ, it may be only a part of the original.
    wire::Psn reply_psn;
    wire::Reth reth;
    std::uint32_t sent = 0;
    std::uint32_t owed = 0;
  };

  static Outcome send_all_of(QpTasks& tasks, Resource& resource, std::uint32_t& room);
  static SendResult send_some(QpTasks& tasks, const Resource& resource);

  Ring<Resource> resources_;
  Ring<Resource>::Index owed_from_ = 0;  // The resources before this one have no response to send.
  // A lost part of a response that is still being sent. It is retransmitted first, and then the
  // response goes on.
  Resource repair_;
};

}  // namespace verbena
