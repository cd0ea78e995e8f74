#pragma once

#include <vector>

#include "netlink/message.hpp"

// Answers the requests that Linux's nldev service would, for our devices.

namespace verbena::provider::netlink {

// Whether the request names one of our devices, or the connection manager's.
bool is_for_us(const Request& request);

// Returns the replies, without the message that ends them. Throws a Refusal with the errno for
// that.
std::vector<Datagram> answer(const Request& request);

}  // namespace verbena::provider::netlink
