#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <climits>

#include "os/clock.hpp"
#include "os/mapping.hpp"

namespace verbena::shm {

// A futex word in shared memory. A process's threads sleep on it, and its peers increment it to
// wake them. A wake-up takes half as long as one through a socket, but a thread cannot wait for a
// futex together with file descriptors.
class FutexDoorbell {
 public:
  static os::Fd create_memory() { return os::create_sealed_memory("verbena-doorbell", size, size); }
  explicit FutexDoorbell(const os::Fd& memory) : memory_{memory, size, size} {}

  std::uint32_t rings() const { return word().load(); }
  void ring() const {
    ++word();
    syscall(SYS_futex, &word(), FUTEX_WAKE, INT_MAX);
  }
  // Sleeps until the doorbell is rung or the deadline passes. Returns at once if it has been rung
  // since `rings` returned `seen`.
  void wait(std::uint32_t seen, Time deadline) const {
    const timespec until = os::to_timespec(deadline.time_since_epoch());
    syscall(SYS_futex, &word(), FUTEX_WAIT_BITSET, seen, deadline == never ? nullptr : &until,
            nullptr, FUTEX_BITSET_MATCH_ANY);
  }

 private:
  using Word = std::atomic<std::uint32_t>;
  static constexpr std::size_t size = sizeof(Word);

  Word& word() const { return *reinterpret_cast<Word*>(memory_.bytes().data()); }

  os::Mapping memory_;
};

}  // namespace verbena::shm
