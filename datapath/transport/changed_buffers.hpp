#pragma once

#include <cstdint>

#include "transport/qp_tasks.hpp"

// Under --check, these find an unsignaled request whose buffer changes after the post.
//
// Such a request has no completion, and a program may learn that it has arrived from the peer's
// reply, before the requester has seen the ACK. So the buffer is compared just before the end of
// the message is sent, or sent again, when the peer cannot have it yet.

namespace verbena {

// Takes the checksums of the requests from `first` on. Returns whether any request needed one.
[[gnu::noinline]] bool take_checksums(TaskContext& context, Qp& qp, SendQueue::Index first);

[[gnu::noinline]] void compare_checksum(TaskContext& context, Qp& qp, SendQueue::Index index);

// Call this before sending packets of a request, of which `packets_left` remain.
inline void look_for_change(QpTasks& tasks, SendQueue::Index index, std::uint32_t packets_left) {
  if (tasks.qp.sq()[index].checksum && packets_left <= wire::max_send_burst) [[unlikely]]
    compare_checksum(tasks.context, tasks.qp, index);
}

}  // namespace verbena
