#pragma once

#include "memory/scatter_list.hpp"
#include "transport/connection.hpp"
#include "transport/message.hpp"

namespace verbena {

// What a send WQE means, on any service.

// Adds the memory that the request sends. False if its keys do not grant it.
[[nodiscard]] bool find_data(Qp& qp, SendQueue::Index index, ScatterList& data);

Message message_of(const Connection& connection, const SendWqe& wqe);

// Binds or invalidates a window. False if the request breaks a rule.
[[nodiscard]] bool run_local(Connection& connection, const SendWqe& wqe);

}  // namespace verbena
