#pragma once

#include <cstdint>
#include <optional>

#include "objects/ring.hpp"
#include "transport/message.hpp"
#include "transport/qp_tasks.hpp"
#include "wire/packet.hpp"

namespace verbena {

// The responder's resources: its latest READs and atomics. Each is kept until it is answered, and
// then for as long as there is room, so that a duplicate is answered without acting twice.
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
  // Owes the answer again, if the duplicate matches a request that is still known.
  bool replay(const wire::Packet& duplicate, std::uint32_t mtu);

  struct Outcome {
    TaskResult result = TaskResult::idle;
    // Set if a READ's memory is no longer registered. Nothing more is owed then.
    std::optional<wire::Psn> lost_access_at;
  };
  // Sends what is owed, oldest first, stopping soon after `most` packets.
  Outcome send(QpTasks& tasks, std::uint32_t most);

 private:
  struct Resource {
    wire::Operation operation{};
    bool was_answered = false;
    std::uint32_t msn = 0;
    std::uint64_t original = 0;
    // What was first asked for.
    Accessor accessor;  // On XRC it differs from request to request.
    wire::Psn first_psn;
    std::uint32_t packets = 0;
    // The answer under way. A duplicate READ may ask for part of the whole.
    wire::Psn reply_psn;
    wire::Reth reth;
    std::uint32_t sent = 0;
    std::uint32_t owed = 0;
  };

  static Outcome send_all_of(QpTasks& tasks, Resource& resource, std::uint32_t& room);
  static SendResult send_some(QpTasks& tasks, const Resource& resource);

  Ring<Resource> resources_;
  Ring<Resource>::Index owed_from_ = 0;  // Nothing before this is owed.
  // A lost part of a response that is still being sent. It goes first, and the rest goes on.
  Resource repair_;
};

}  // namespace verbena
