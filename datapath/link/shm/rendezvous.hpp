#pragma once

#include <sys/types.h>

#include <optional>

#include "fabric/version.hpp"
#include "os/fd.hpp"

namespace verbena::shm {

// Each ring is passed to its reader over a new Unix socket connection. The first message, the
// greeting, carries the ring's memory. Every later message, in either direction, is a doorbell. No
// call blocks and the writer waits for no reply, so a stopped peer cannot stall it.
//
// Anyone can connect to such a socket, so the greeting includes the socket's key, from the
// registry. The key proves that the writer belongs to the fabric, whatever its user ID is.

struct Greeting {
  fabric::ProcessId sender{};
  unsigned lane = 0;  // The reader's lane.
  os::Fd ring_memory;
  os::Fd doorbell_memory;  // The memory of the sender's FutexDoorbell.
};

os::Fd listen_at(fabric::ProcessId process);
// Returns an empty Fd if no connection is waiting.
os::Fd accept_peer(const os::Fd& listener);
// Returns an empty Fd if nobody listens at that ID.
os::Fd connect_to(fabric::ProcessId process);

uid_t user_of(const os::Fd& peer);

// Returns false if the peer has closed the connection.
bool send_greeting(const os::Fd& socket, const fabric::SocketKey& key, fabric::ProcessId sender,
                   unsigned lane, const os::Fd& ring_memory, const os::Fd& doorbell_memory);
// Returns nothing if the greeting has not arrived yet. Throws a Refusal if its key is wrong.
std::optional<Greeting> receive_greeting(const os::Fd& socket, const fabric::SocketKey& key);

void ring_doorbell(const os::Fd& socket);
// Consumes one doorbell message. Returns false if there was none.
bool clear_doorbell(const os::Fd& socket);

}  // namespace verbena::shm
