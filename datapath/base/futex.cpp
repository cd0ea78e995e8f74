#include "base/futex.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizer.hpp"

namespace verbena {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// The bias is off under ThreadSanitizer, because the biased fast path is kept too short to report
// its acquires and releases to the sanitizer.
std::atomic<bool> supports_bias{!sanitizer::is_watching() &&
                                membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)};

[[gnu::tls_model("initial-exec")]] constinit thread_local bool declines_bias = false;

}  // namespace

// This does not use std::atomic::wait, which yields before it sleeps, and so would give a whole
// time slice to any busy process.
void LinuxFutex::wait_while(Word& word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void LinuxFutex::wake_one(Word& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }

// membarrier can fail after it has worked, as when the program has since installed a seccomp
// filter. Then no lock is biased again, and this waits for two of the slowest timer ticks. A
// processor has published its earlier stores long before that, and at the latest when the tick
// interrupts it.
void LinuxFutex::fence_all_threads() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) return;
  supports_bias = false;  // This store is also the fence of the calling thread.
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + 20ms; Clock::now() < end;) sched_yield();
}

bool LinuxFutex::may_bias_to_this_thread() { return supports_bias && !declines_bias; }
void LinuxFutex::decline_bias() { declines_bias = true; }

}  // namespace verbena
