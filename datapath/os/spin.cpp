#include "os/spin.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

#include "os/fd.hpp"
#include "os/uncancellable.hpp"
#include "os/wait_set.hpp"

namespace verbena::os {

bool Spin::go_on(Time now) {
  constexpr Duration patience = 5us;
  constexpr Duration longest_poll = 20us;  // A program that takes longer has other work to do.
  constexpr Duration longest_nap = 3ms;

  if (now - std::exchange(last_poll_, now) > longest_poll || since_ == never) since_ = now;
  const Duration waited = now - since_;
  if (waited < patience || !is_crowded(now)) return false;

  // Waking is dear, so it sleeps through a good part of what the wait is likely to be.
  const Uncancellable uncancellable;
  std::this_thread::sleep_for(std::min(std::max(waited, last_wait_ * 3 / 4), longest_nap));
  last_poll_ = os::now();
  return true;
}

// The kernel counts how long a thread has run, and how long it has been ready to.
bool Spin::is_crowded(Time now) {
  if (now < next_look_) return now < crowded_until_;
  const Uncancellable uncancellable;
  std::array<char, 80> text{};
  const Fd file = Fd::low(open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC));
  next_look_ = now + 20ms;
  if (read(file.get(), text.data(), text.size() - 1) <= 0) return false;

  char* rest = nullptr;
  const std::uint64_t running = std::strtoull(text.data(), &rest, 10);
  const std::uint64_t kept_waiting = std::strtoull(rest, nullptr, 10);
  const Duration ran{running - std::exchange(running_, running)};
  const Duration waited{kept_waiting - std::exchange(kept_waiting_, kept_waiting)};
  if (waited > std::max<Duration>(ran / 2, 2ms)) next_look_ = crowded_until_ = now + 250ms;
  return now < crowded_until_;
}

}  // namespace verbena::os
