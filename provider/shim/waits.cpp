// Interposes poll, epoll_wait and their variants, for programs that use them to wait for a
// completion channel. Calls that involve no channel are passed straight to libc. If a program waits
// in a way that the shim does not see, such as select, the progress thread handles the packets.

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <span>

#include "shim/channel_wait.hpp"

namespace verbena::shim {
namespace {

using std::chrono::milliseconds, std::chrono::nanoseconds, std::chrono::seconds;

constinit Next<int(pollfd*, nfds_t, int)> next_poll{"poll"};
constinit Next<int(pollfd*, nfds_t, int, size_t)> next_poll_chk{"__poll_chk"};
constinit Next<int(pollfd*, nfds_t, const timespec*, const sigset_t*)> next_ppoll{"ppoll"};
constinit Next<int(int, int, int, epoll_event*)> next_epoll_ctl{"epoll_ctl"};
constinit Next<int(int, epoll_event*, int, int)> next_epoll_wait{"epoll_wait"};
constinit Next<int(int, epoll_event*, int, int, const sigset_t*)> next_epoll_pwait{"epoll_pwait"};

// Resolves these functions at load time, because signal handlers may call poll and dlsym is not
// async-signal-safe.
[[gnu::constructor]] void look_up_waits() {
  [](auto&... next) { (next.get(), ...); }(next_poll, next_poll_chk, next_ppoll);
}

// The most descriptors that a poll may have for us to handle it. The limit exists because `watch`
// copies them to an array on the stack, together with the doorbells.
constexpr std::size_t most_watched = 126;

// Tracks how much of a call's timeout is left.
class Timeout {
 public:
  // A negative length means no timeout.
  explicit Timeout(nanoseconds length)
      : length_{length}, start_{length.count() > 0 ? now() : nanoseconds{}} {}

  bool is_over() const { return length_.count() >= 0 && left().count() == 0; }
  int as_milliseconds() const {
    return length_.count() < 0 ? -1
                               : static_cast<int>(std::chrono::ceil<milliseconds>(left()).count());
  }
  const timespec* as_timespec() {
    if (length_.count() < 0) return nullptr;
    const nanoseconds rest = left();
    rest_ = {rest / seconds{1}, (rest % seconds{1}).count()};
    return &rest_;
  }

 private:
  static nanoseconds now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return seconds{time.tv_sec} + nanoseconds{time.tv_nsec};
  }
  nanoseconds left() const {
    return length_.count() == 0 ? length_ : std::max(length_ - (now() - start_), nanoseconds{});
  }

  const nanoseconds length_;
  const nanoseconds start_;
  timespec rest_{};
};

// Sleeps on the program's descriptors and the provider's doorbells together. Returns 1 if one of
// the program's descriptors is ready, 0 if none is, and -1 if the call fails.
int watch(std::span<const pollfd> program, const WaitStep& step, const timespec* timeout,
          const sigset_t* mask) {
  std::array<pollfd, most_watched + 2> all;  // NOLINT(*-member-init): set as far as it is used.
  pollfd* end = std::ranges::copy(program, all.data()).out;
  for (const int doorbell : step.doorbells) *end++ = {.fd = doorbell, .events = POLLIN};
  if (next_ppoll(all.data(), end - all.data(), timeout, mask) < 0) return -1;
  return std::ranges::any_of(std::span{all}.first(program.size()), &pollfd::revents) ? 1 : 0;
}

// Follows the provider's wait steps until the program's call can return. `wait(timeout, mask)`
// makes the real call, and `fds` become ready when that call has something to return. Once signals
// are held, they are unblocked only during a sleep, so a handler can run only where it interrupts
// the call.
template <class Wait>
int wait_for_channels(std::span<const pollfd> fds, Timeout timeout, const sigset_t* mask,
                      Wait wait) {
  return in_channel_wait([&](HeldSignals& signals) {
    Timeout none{nanoseconds{}};
    for (;; signals.hold()) {
      const WaitStep step = call(&Hooks::next_wait_step, false);
      const sigset_t* sleeping_mask = mask ? mask : signals.program_mask();
      if (step.kind == WaitStep::Kind::sleep) return wait(timeout, sleeping_mask);
      if (step.kind == WaitStep::Kind::watch) {
        const int ready = watch(fds, step, timeout.as_timespec(), sleeping_mask);
        if (ready < 0) return ready;
        if (ready == 0 && !timeout.is_over()) continue;
      }
      if (const int result = wait(none, mask); result != 0 || timeout.is_over()) return result;
    }
  });
}

bool has_channel(const pollfd* fds, nfds_t count) {
  return hooks && count <= most_watched && fds &&
         std::any_of(fds, fds + count, [](const pollfd& one) {
           const Role role = role_of(one.fd);
           return role == Role::channel || role == Role::epoll;
         });
}

int poll_channels(pollfd* fds, nfds_t count, nanoseconds timeout, const sigset_t* mask) {
  return wait_for_channels({fds, count}, Timeout{timeout}, mask,
                           [&](Timeout& left, const sigset_t* during) {
                             return next_ppoll(fds, count, left.as_timespec(), during);
                           });
}

int epoll_channels(int set, epoll_event* events, int most, int timeout, const sigset_t* mask) {
  const pollfd readable{.fd = set, .events = POLLIN};
  return wait_for_channels({&readable, 1}, Timeout{milliseconds{timeout}}, mask,
                           [&](const Timeout& left, const sigset_t* during) {
                             return next_epoll_pwait(set, events, most, left.as_milliseconds(),
                                                     during);
                           });
}

}  // namespace

// A read is not interrupted by a stop signal, an ignored signal, or a handler with SA_RESTART.
bool HeldSignals::would_interrupt_a_read() const {
  sigset_t pending;
  if (!is_holding_ || sigpending(&pending) != 0) return false;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    if (sigismember(&pending, signal) == 1 && sigismember(&before_, signal) == 0 &&
        sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_DFL &&
        action.sa_handler != SIG_IGN && (action.sa_flags & SA_RESTART) == 0)
      return true;
  }
  return false;
}

VERBENA_INTERPOSE int poll(pollfd* fds, nfds_t count, int timeout) {
  if (!has_channel(fds, count)) return next_poll(fds, count, timeout);
  return poll_channels(fds, count, milliseconds{timeout}, nullptr);
}

// With _FORTIFY_SOURCE, the compiler replaces calls of poll by calls of this function.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
VERBENA_INTERPOSE int __poll_chk(pollfd* fds, nfds_t count, int timeout, size_t size) {
  return size / sizeof *fds < count ? next_poll_chk(fds, count, timeout, size)
                                    : poll(fds, count, timeout);
}

// A timeout that is invalid, or too long for nanoseconds, is left to the kernel.
VERBENA_INTERPOSE int ppoll(pollfd* fds, nfds_t count, const timespec* timeout,
                            const sigset_t* mask) {
  const bool is_plain = !timeout || (timeout->tv_sec >= 0 && timeout->tv_sec <= INT32_MAX &&
                                     timeout->tv_nsec >= 0 && timeout->tv_nsec < std::nano::den);
  if (!is_plain || !has_channel(fds, count)) return next_ppoll(fds, count, timeout, mask);
  return poll_channels(
      fds, count,
      timeout ? seconds{timeout->tv_sec} + nanoseconds{timeout->tv_nsec} : nanoseconds{-1}, mask);
}

VERBENA_INTERPOSE int epoll_ctl(int set, int operation, int fd, epoll_event* event) noexcept {
  const int result = next_epoll_ctl(set, operation, fd, event);
  if (const Role role = role_of(fd);
      result == 0 && operation == EPOLL_CTL_ADD && (role == Role::channel || role == Role::epoll))
    claim(set, Role::epoll);
  return result;
}

VERBENA_INTERPOSE int epoll_wait(int set, epoll_event* events, int most, int timeout) {
  if (role_of(set) != Role::epoll) return next_epoll_wait(set, events, most, timeout);
  return epoll_channels(set, events, most, timeout, nullptr);
}

VERBENA_INTERPOSE int epoll_pwait(int set, epoll_event* events, int most, int timeout,
                                  const sigset_t* mask) {
  if (role_of(set) != Role::epoll) return next_epoll_pwait(set, events, most, timeout, mask);
  return epoll_channels(set, events, most, timeout, mask);
}

}  // namespace verbena::shim
