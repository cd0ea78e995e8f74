#include "base/futex.hpp"

#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/sanitizer.hpp"

namespace verbena {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// A favourite would have no time to tell a sanitizer.
const bool supports_bias =
    !sanitizer::is_watching() && membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

[[gnu::tls_model("initial-exec")]] constinit thread_local bool stands_aside = false;

}  // namespace

// std::atomic::wait would first yield, and so give a whole time slice to any busy process.
void LinuxFutex::wait_while(Word& word, std::uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void LinuxFutex::wake_one(Word& word) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1); }
void LinuxFutex::fence_all_threads() { membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED); }
bool LinuxFutex::may_bias_to_this_thread() { return supports_bias && !stands_aside; }
void LinuxFutex::stand_aside() { stands_aside = true; }

}  // namespace verbena
