#include "process/last_thread.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "base/time.hpp"
#include "os/call_scope.hpp"
#include "os/thread.hpp"

namespace verbena::provider {

LastThreadWatch::LastThreadWatch()
    : stat_{open("/proc/self/stat", O_RDONLY | O_CLOEXEC), "open /proc/self/stat"} {}

void LastThreadWatch::start() {
  if (is_started_.exchange(true)) return;
  os::start_thread("verbena-exit", [this] {
    while (!has_program_ended()) std::this_thread::sleep_for(50ms);
    // exit() runs the program's exit handlers on this thread. They may call verbs or wait for
    // signals, so leave the CallScope and unblock all signals.
    const os::CallScope suspended{false};
    const sigset_t none{};
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): it is what the last thread would do.
  }).detach();
}

// True if only our own threads are still running. A main thread that has exited remains as a
// zombie, and /proc/self/stat still includes it in the number of threads.
bool LastThreadWatch::has_program_ended() const {
  constexpr int fields_from_state_to_threads = 17;
  const unsigned ours = os::own_threads;
  std::array<char, 1024> text{};
  if (pread(stat_.get(), text.data(), text.size() - 1, 0) <= 0) return false;
  const char* field = std::strrchr(text.data(), ')') + 2;
  if (*field != 'Z') return false;
  for (int skipped = 0; skipped < fields_from_state_to_threads; ++skipped)
    field = std::strchr(field, ' ') + 1;
  return std::strtoul(field, nullptr, 10) == 1 + ours && ours == os::own_threads;
}

}  // namespace verbena::provider
