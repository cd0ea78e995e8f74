#pragma once

#include <cstdint>

#include "transport/qp_tasks.hpp"

namespace verbena {

// A shortcut for the commonest requests of an RC or XRC QP: a SEND or WRITE of one packet, with no
// fence, whose data is one contiguous buffer that is sure to be mapped. Sends up to `most` of them
// in one burst, starting with WQE `first` and PSN `psn`. It stops at any other kind of request, and
// returns how many it has sent.
std::uint32_t send_short_messages(QpTasks& tasks, SendQueue::Index first, std::uint32_t most,
                                  wire::Psn psn);

}  // namespace verbena
