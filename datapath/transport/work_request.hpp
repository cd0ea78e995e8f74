#pragma once

#include <optional>

#include "memory/scatter_list.hpp"
#include "transport/message.hpp"
#include "transport/qp_tasks.hpp"
#include "transport/states.hpp"

namespace verbena {

// What the requesters of all services share.

// One turn of a requester, which makes passes through its states until one sets the `result`.
struct Turn {
  RequesterState end(TaskResult why) {
    result = why;
    return RequesterState::done;
  }

  std::uint32_t packets = 0;    // Sent in this turn.
  std::uint32_t last_psns = 0;  // Used by the packets that this pass has sent.
  std::uint32_t last_wqes = 0;  // The WQEs whose last packet this pass has sent.
  std::optional<TaskResult> result;
};

inline void begin_trace(const QpTasks& tasks, wire::Psn psn, const SendWqe& wqe) {
  if (!tasks.trace) [[likely]]
    return;
  tasks.trace->begin(tasks.qp.number(), psn, "requester", name_of(wqe.operation));
  tasks.note("wr_id {}", wqe.wr_id);
}

// Looks up the request's L_Keys, and adds its buffers to `data`. Returns false if a key, range or
// access right is wrong.
[[nodiscard]] bool find_data(Qp& qp, SendQueue::Index index, ScatterList& data);

Message message_of(const QpTasks& tasks, const SendWqe& wqe);

// Binds or invalidates a memory window, and completes the request, which must be the oldest.
[[gnu::noinline]] void run_local(QpTasks& tasks, const SendWqe& wqe);

}  // namespace verbena
