#pragma once

#include <cstdint>

#include "transport/qp_tasks.hpp"

namespace verbena {

// Sends up to `most` requests of an RC or XRC QP in one burst, from `first` on, with the PSNs from
// `psn` on. Says how many. It takes only the commonest kind, and stops at any other: a SEND or
// WRITE of one packet, with no fence, whose data is one stretch of ordinary memory.
std::uint32_t send_short_messages(QpTasks& tasks, SendQueue::Index first, std::uint32_t most,
                                  wire::Psn psn);

}  // namespace verbena
