#pragma once

#include <sys/types.h>

#include "link/shm/version.hpp"
#include "os/fd.hpp"

namespace verbena::shm {

// Each ring comes with a Unix socket. Its first message greets the reader with the ring's memory,
// each later one is a doorbell, and its hang-up says that the other side has gone. No call blocks,
// and the writer expects no answer, so a stopped peer cannot hold it up.
//
// Anyone can connect to such a socket. The greeting has the fabric's key, which shows that the
// writer is a member, even if it has changed its user since it joined. The key goes only to a
// socket that the fabric's user has opened.

os::Fd listen_at(Endpoint endpoint);
// Empty if nobody is waiting.
os::Fd accept_peer(const os::Fd& listener);
// Empty unless `user` listens at the endpoint.
os::Fd connect_to(Endpoint endpoint, uid_t user);

uid_t user_of(const os::Fd& peer);
bool is_this_process(const os::Fd& peer);

// False if the peer has gone.
bool send_greeting(const os::Fd& socket, const FabricKey& key, const os::Fd& ring_memory);
// Empty if it has not come yet. Throws a Refusal if it lacks the key.
os::Fd receive_greeting(const os::Fd& socket, const FabricKey& key);

// False if the peer has gone.
bool ring_doorbell(const os::Fd& socket);
void silence_doorbell(const os::Fd& socket);

}  // namespace verbena::shm
