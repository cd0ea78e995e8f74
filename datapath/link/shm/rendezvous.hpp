#pragma once

#include "link/shm/version.hpp"
#include "os/fd.hpp"

namespace verbena::shm {

// Each ring comes with a Unix socket. Its first message greets the reader with the ring's memory,
// each later one is a doorbell, and its hang-up says that the other side has gone. No call blocks,
// and the writer expects no answer, so a stopped peer cannot hold it up.

os::Fd listen_at(Endpoint endpoint);
// Empty if nobody is waiting. Connections from other users are turned away.
os::Fd accept_peer(const os::Fd& listener);
// Empty if no process of this user has the endpoint.
os::Fd connect_to(Endpoint endpoint);

bool is_this_process(const os::Fd& peer);

// False if the peer has gone.
bool send_greeting(const os::Fd& socket, const os::Fd& ring_memory);
// Empty if it has not come yet.
os::Fd receive_greeting(const os::Fd& socket);

// False if the peer has gone.
bool ring_doorbell(const os::Fd& socket);
void silence_doorbell(const os::Fd& socket);

}  // namespace verbena::shm
