#pragma once

#include <sys/types.h>

#include <optional>

#include "fabric/version.hpp"
#include "os/fd.hpp"

namespace verbena::shm {

// Each ring comes with a connection on a Unix socket. Its first message greets the reader with the
// ring's memory, and each later one, in either direction, is a doorbell. No call blocks, and the
// writer waits for no answer, so a stopped peer cannot hold it up.
//
// Anyone can connect to such a socket. The greeting has the fabric's key, which shows that the
// writer is a member, even if it has changed its user since it joined. The key goes only to a
// socket that the fabric's user has opened.

struct Greeting {
  fabric::ProcessId sender{};
  unsigned lane = 0;  // The reader's.
  os::Fd ring_memory;
  os::Fd doorbell_memory;  // Of the sender's FutexDoorbell.
};

os::Fd listen_at(fabric::ProcessId process);
// Empty if nobody is waiting.
os::Fd accept_peer(const os::Fd& listener);
// Empty unless `user` listens there.
os::Fd connect_to(fabric::ProcessId process, uid_t user);

uid_t user_of(const os::Fd& peer);

// False if the peer has gone.
bool send_greeting(const os::Fd& socket, const fabric::FabricKey& key, fabric::ProcessId sender,
                   unsigned lane, const os::Fd& ring_memory, const os::Fd& doorbell_memory);
// Empty if it has not come yet. Throws a Refusal if it lacks the key.
std::optional<Greeting> receive_greeting(const os::Fd& socket, const fabric::FabricKey& key);

void ring_doorbell(const os::Fd& socket);
// True if it had been rung.
bool silence_doorbell(const os::Fd& socket);

}  // namespace verbena::shm
