// What the kernel would do with the device's descriptors: run commands and deliver events.

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

constinit Next<ssize_t(int, void*, size_t)> next_read{"read"};
constinit Next<ssize_t(int, const void*, size_t)> next_write{"write"};
constinit Next<int(int, struct stat*)> next_fstat{"fstat"};
constinit Next<int(int)> next_close{"close"};
constinit Next<int(int, int)> next_dup2{"dup2"};
constinit Next<int(int, int, int)> next_dup3{"dup3"};
constinit Next<int(unsigned, unsigned, int)> next_close_range{"close_range"};
constinit Next<void(int)> next_closefrom{"closefrom"};

// As many as Linux allows by default. Only the pages that are used take memory.
constinit std::array<std::atomic<Role>, 1 << 20> roles{};
constinit std::array<std::uint8_t, roles.size()> closings{};  // Counts, which may wrap.
constinit std::atomic<int> highest_claimed{-1};
constinit std::atomic<pid_t> owner{0};

std::atomic_ref<std::uint8_t> closings_of(int fd) { return std::atomic_ref{closings[fd]}; }

bool claim(int fd, Role role) {
  if (static_cast<unsigned>(fd) >= roles.size()) return false;
  for (int seen = highest_claimed; seen < fd && !highest_claimed.compare_exchange_weak(seen, fd);) {
  }
  roles[fd] = role;
  return true;
}

// The child's copies of event descriptors become ones that can only be closed.
void on_fork() {
  owner = getpid();
  const int useless = open("/", O_PATH | O_CLOEXEC);
  for (int fd = 0; fd <= highest_claimed; ++fd) {
    if (roles[fd] == Role::none || roles[fd] == Role::device) continue;
    if (roles[fd].exchange(Role::none) != Role::folder) next_dup3(useless, fd, O_CLOEXEC);
  }
  next_close(useless);
}

void disown_range(unsigned first, unsigned last) {
  const long end = std::min<long>(last, highest_claimed);
  for (long fd = first; fd <= end; ++fd) disown(static_cast<int>(fd));
}

// librdmacm takes only a character device.
int fstat_of(int fd, struct stat* status) {
  const int result = next_fstat(fd, status);
  if (result == 0 && role_of(fd) == Role::cm) status->st_mode = S_IFCHR | DEFFILEMODE;
  return result;
}

// The real read does the waiting, so O_NONBLOCK, signals and cancellation all behave as usual.
//
// A system call holds on to its file. So if another thread closes the descriptor meanwhile, the
// call does not fail, nor turn to the next file with that number: it waits for an event that never
// comes.
template <class Attempt>
ssize_t until_there_is_an_event(int fd, Attempt attempt) {
  const std::uint8_t closings_before = closings_of(fd);
  const auto is_open = [&] { return closings_of(fd) == closings_before; };
  const int flags = fcntl(fd, F_GETFL);
  ssize_t result = 0;
  while (result == 0 && is_open()) {
    result = attempt();
    eventfd_t ready = 0;
    if (result == 0 && is_open() && next_read(fd, &ready, sizeof ready) < 0) result = -1;
  }
  if (result > 0 || (result < 0 && (errno != EBADF || is_open()))) return result;
  if (flags >= 0 && (flags & O_NONBLOCK) == 0) return pause();
  errno = flags < 0 ? EBADF : EAGAIN;
  return -1;
}

// Signal handlers call these, and must not be the first to look them up.
[[gnu::constructor]] void look_up_early() {
  [](auto&... next) { (next.get(), ...); }(next_read, next_write, next_fstat, next_close, next_dup2,
                                           next_dup3, next_close_range, next_closefrom);
}

}  // namespace

Role role_of(int fd) {
  return static_cast<unsigned>(fd) < roles.size() ? roles[fd].load() : Role::none;
}

// After vfork, a child closes its own descriptors, but shares our table.
void disown(int fd) {
  if (role_of(fd) == Role::none || getpid() != owner) return;
  roles[fd] = Role::none;
  ++closings_of(fd);
  call(&Hooks::close, fd);
}

const Services* verbena_shim_attach(const Hooks* provider) {
  static constexpr Services services{claim, on_fork, watch_unmapping};
  owner = getpid();
  hooks = provider;
  return &services;
}

VERBENA_INTERPOSE ssize_t read(int fd, void* buffer, size_t size) {
  if (role_of(fd) != Role::events) return next_read(fd, buffer, size);
  return until_there_is_an_event(fd, [&] { return call(&Hooks::read, fd, buffer, size); });
}

VERBENA_INTERPOSE ssize_t write(int fd, const void* buffer, size_t size) {
  const Role role = role_of(fd);
  if (role == Role::device) return call(&Hooks::run_command, buffer, size);
  if (role != Role::cm) return next_write(fd, buffer, size);
  return until_there_is_an_event(fd, [&] { return call(&Hooks::write, fd, buffer, size); });
}

VERBENA_INTERPOSE int fstat(int fd, struct stat* status) noexcept { return fstat_of(fd, status); }
VERBENA_TWIN(fstat);

// Its name before glibc 2.33, which ThreadSanitizer still calls.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
VERBENA_INTERPOSE int __fxstat(int /*version*/, int fd, struct stat* status) noexcept {
  return fstat_of(fd, status);
}
VERBENA_TWIN(__fxstat);

VERBENA_INTERPOSE int close(int fd) {
  disown(fd);
  return next_close(fd);
}

VERBENA_INTERPOSE int dup2(int from, int to) noexcept {
  const int result = next_dup2(from, to);
  if (from != to) disown(result);
  return result;
}

VERBENA_INTERPOSE int dup3(int from, int to, int flags) noexcept {
  const int result = next_dup3(from, to, flags);
  disown(result);
  return result;
}

VERBENA_INTERPOSE int close_range(unsigned first, unsigned last, int flags) noexcept {
  if (!(flags & CLOSE_RANGE_CLOEXEC)) disown_range(first, last);
  return next_close_range(first, last, flags);
}

VERBENA_INTERPOSE void closefrom(int first) noexcept {
  disown_range(std::max(first, 0), ~0U);
  next_closefrom(first);
}

}  // namespace verbena::shim
