#include "base/light_mutex.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace verbena {

// std::atomic::wait would first yield, and so give a whole time slice to any busy process.
void LightMutex::wait() {
  while (state_.exchange(State::wanted, std::memory_order_acquire) != State::free)
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::wanted, nullptr);
}

void LightMutex::wake() { syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace verbena
