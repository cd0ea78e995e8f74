#pragma once

#include <string>

#include "fabric/registry.hpp"

// Explains why a peer on this host cannot be found. Every process has a query socket whose name has
// its fabric's label, and /proc lists those of the whole network namespace.

namespace verbena::fabric {

std::string query_socket_name(const Home& home, ProcessId id);

// Each writes one line on stderr with the likely cause and its cure, at most once in a process.

void explain_missing_qp(const Registry& registry, wire::Qpn qpn) noexcept;
// Datagrams for a process that has just ended are common. So this writes the line only if another
// fabric is running.
void explain_missing_datagram_qp(const Registry& registry, wire::Qpn qpn) noexcept;
void explain_missing_listener(const Registry& registry, std::uint16_t port) noexcept;

}  // namespace verbena::fabric
