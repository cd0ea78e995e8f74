// Interposes calls on file descriptors. For the device's descriptors it does what the kernel would:
// it runs commands and delivers events. It also keeps the program from closing the provider's
// private descriptors, since a real driver would keep that state inside the kernel.

#include <fcntl.h>
#include <linux/close_range.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>

#include "os/directory.hpp"
#include "shim/channel_wait.hpp"
#include "shim/places.hpp"

namespace verbena::shim {
namespace {

constinit Next<ssize_t(int, void*, size_t)> next_read{"read"};
constinit Next<ssize_t(int, const void*, size_t)> next_write{"write"};
constinit Next<int(int)> next_close{"close"};
constinit Next<int(int, int, ...)> next_fcntl{"fcntl"};
constinit Next<int(int, unsigned long, ...)> next_ioctl{"ioctl"};
constinit Next<int(int)> next_dup{"dup"};
constinit Next<int(int, int)> next_dup2{"dup2"};
constinit Next<int(int, int, int)> next_dup3{"dup3"};

// The role of each file descriptor, up to Linux's default maximum. Only the pages of the array that
// are touched take up memory.
constinit std::array<std::atomic<Role>, 1 << 20> roles{};
// How often each descriptor has been closed. The counts may wrap around.
constinit std::array<std::uint8_t, roles.size()> closings{};
constinit std::atomic<int> highest_claimed{-1};
// The process whose descriptors these are. It is not set when the provider is loaded, because a
// vfork child may load that, by entering one of our folders.
constinit std::atomic<pid_t> owner{0};

// This makes the system call itself, as older releases of glibc have no such function.
int real_close_range(unsigned first, unsigned last, int flags) {
  return static_cast<int>(next_syscall(SYS_close_range, first, last, flags));
}

bool is_owner() { return owner == 0 || getpid() == owner; }

std::atomic_ref<std::uint8_t> closings_of(int fd) { return std::atomic_ref{closings[fd]}; }

// Returns the provider's lowest private descriptor in the range, or -1. A vfork child shares our
// memory but has its own descriptor table, so it may close any descriptor: hence the PID check.
int first_private(unsigned first, unsigned last) {
  const Hooks* provider = hooks;
  const int fd = provider ? provider->first_private(first, last) : -1;
  return fd >= 0 && is_owner() ? fd : -1;
}

bool is_private(int fd) { return fd >= 0 && first_private(fd, fd) == fd; }

void disown_range(unsigned first, unsigned last) {
  const long end = std::min<long>(last, highest_claimed);
  for (long fd = first; fd <= end; ++fd) disown(static_cast<int>(fd));
}

// Closes the program's descriptors in the range, up to the provider's last private one, and skips
// the private ones. Returns the start of the remainder, which the caller must close.
unsigned close_between_private(unsigned first, unsigned last) {
  disown_range(first, last);
  for (int ours = 0; first <= last && (ours = first_private(first, last)) >= 0; first = ours + 1)
    for (auto fd = static_cast<int>(first); fd < ours; ++fd) next_syscall(SYS_close, fd);
  return first;
}

// Closes the descriptors from `first` up, on a kernel without close_range. The limit may be a
// billion, so this goes by the list in /proc. It allocates nothing, as a forked child calls it.
void close_listed(unsigned first) {
  const long list =
      next_syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_CLOEXEC);
  if (list < 0) {
    for (long fd = first, end = getdtablesize(); fd < end; ++fd) next_syscall(SYS_close, fd);
    return;
  }
  os::for_each_entry(static_cast<int>(list), [&](const dirent64& entry) {
    const long fd = entry.d_name[0] == '.' ? -1 : std::strtol(entry.d_name, nullptr, 10);
    if (fd >= first && fd != list) next_syscall(SYS_close, fd);
  });
  next_syscall(SYS_close, list);
}

bool has_events(Role role) {
  return role == Role::events || role == Role::channel || role == Role::cm;
}

// Gives a duplicated descriptor the role of the original, if the two share their state. Returns
// `copy`, which is -1 if the duplication failed.
int on_duplicate(int original, int copy) {
  if (copy == original) return copy;
  disown(copy);
  on_folder_duplicated(original, copy);
  const Role role = role_of(original);
  if (copy >= 0 && (has_events(role) || role == Role::epoll || role == Role::netlink) &&
      is_owner()) {
    call(&Hooks::duplicate, original, copy);
    claim(copy, role);
  }
  return copy;
}

bool read_eventfd(int fd) {
  eventfd_t count = 0;
  if (next_read(fd, &count, sizeof count) < 0) return false;
  if (hooks.load()->blocking_clears != 0 && has_events(role_of(fd)))
    next_syscall(SYS_write, fd, &count, sizeof count);
  return true;
}

// Repeats `attempt` until it returns an event or fails. The waiting is done by a real read of the
// eventfd, so O_NONBLOCK, signals and cancellation all behave as usual.
//
// A real system call keeps a reference to its open file. If another thread closes the descriptor
// meanwhile, the call neither fails nor switches to the next file that gets that number. This
// function does likewise: it goes on waiting for an event that never comes.
template <class Attempt>
ssize_t until_there_is_an_event(int fd, Attempt attempt) {
  const std::uint8_t closings_before = closings_of(fd);
  const auto is_open = [&] { return closings_of(fd) == closings_before; };
  ssize_t result = attempt();
  if (result > 0 || (result < 0 && errno != EBADF)) return result;

  const int flags = next_fcntl(fd, F_GETFL);
  const bool blocks = flags >= 0 && (flags & O_NONBLOCK) == 0;
  const auto look = [&] { return is_open() ? attempt() : refuse(EBADF); };
  const auto sleep = [&] {
    ssize_t found = 0;
    while (found == 0) found = !is_open() ? refuse(EBADF) : read_eventfd(fd) ? look() : -1;
    return found;
  };
  if (result == 0)
    result = blocks && role_of(fd) == Role::channel ? read_channel(look, sleep) : sleep();
  if (result > 0 || errno != EBADF || is_open()) return result;
  if (flags < 0 || blocks) return pause();
  return refuse(EAGAIN);
}

// Resolves these functions at load time, because signal handlers call them and dlsym is not
// async-signal-safe.
[[gnu::constructor]] void look_up_early() {
  [](auto&... next) { (next.get(), ...); }(next_read, next_write, next_close, next_fcntl,
                                           next_ioctl, next_dup, next_dup2, next_dup3,
                                           next_syscall);
}

}  // namespace

bool claim(int fd, Role role) {
  if (static_cast<unsigned>(fd) >= roles.size()) return false;
  for (int seen = highest_claimed; seen < fd && !highest_claimed.compare_exchange_weak(seen, fd);) {
  }
  roles[fd] = role;
  if (owner == 0 && role != Role::attribute) owner = getpid();
  return true;
}

// Runs in a forked child. Replaces the inherited event descriptors by ones that can only be closed,
// so that the child cannot consume its parent's events.
void drop_inherited_descriptors() {
  owner = getpid();
  const int useless = open("/", O_PATH | O_CLOEXEC);
  for (int fd = 0; fd <= highest_claimed; ++fd) {
    if (roles[fd] == Role::none || roles[fd] == Role::device || roles[fd] == Role::attribute)
      continue;
    if (const Role role = roles[fd].exchange(Role::none); has_events(role) || role == Role::netlink)
      next_dup3(useless, fd, O_CLOEXEC);
  }
  next_close(useless);
}

Role role_of(int fd) {
  return static_cast<unsigned>(fd) < roles.size() ? roles[fd].load() : Role::none;
}

void disown(int fd) {
  on_folder_closed(fd);
  if (role_of(fd) == Role::none || !is_owner()) return;
  roles[fd] = Role::none;
  ++closings_of(fd);
  call(&Hooks::close, fd);
}

// Verbs must not be cancellation points, but they read sysfs attributes and close the device's
// descriptors. So `read` and `close` disable cancellation for those descriptors.
VERBENA_INTERPOSE ssize_t read(int fd, void* buffer, size_t size) {
  const Role role = role_of(fd);
  if (role == Role::attribute &&
      refresh_attribute(fd, next_syscall(SYS_lseek, fd, 0L, SEEK_CUR) == 0)) {
    const os::Uncancellable uncancellable;
    return next_read(fd, buffer, size);
  }
  if (role == Role::netlink) return on_netlink(fd, [&] { return next_read(fd, buffer, size); });
  if (role != Role::events && role != Role::channel) return next_read(fd, buffer, size);
  return until_there_is_an_event(fd, [&] { return call(&Hooks::read, fd, buffer, size); });
}

VERBENA_INTERPOSE ssize_t write(int fd, const void* buffer, size_t size) {
  const Role role = role_of(fd);
  if (role == Role::device) return call(&Hooks::run_command, buffer, size);
  if (role == Role::netlink) return on_netlink(fd, [&] { return next_write(fd, buffer, size); });
  if (role != Role::cm) return next_write(fd, buffer, size);
  return until_there_is_an_event(fd, [&] { return call(&Hooks::write, fd, buffer, size); });
}

VERBENA_INTERPOSE int close(int fd) {
  if (is_private(fd)) return refuse(EBADF);
  on_folder_closed(fd);
  if (role_of(fd) == Role::epoll) disown(fd);
  if (role_of(fd) == Role::none) return next_close(fd);
  const os::Uncancellable uncancellable;
  disown(fd);
  return next_close(fd);
}

VERBENA_INTERPOSE int dup(int from) noexcept { return on_duplicate(from, next_dup(from)); }

VERBENA_INTERPOSE int dup2(int from, int to) noexcept {
  return is_private(to) ? refuse(EBUSY) : on_duplicate(from, next_dup2(from, to));
}

VERBENA_INTERPOSE int dup3(int from, int to, int flags) noexcept {
  return is_private(to) ? refuse(EBUSY) : on_duplicate(from, next_dup3(from, to, flags));
}

VERBENA_INTERPOSE int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const int result = next_fcntl(fd, command, argument);
  return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? on_duplicate(fd, result) : result;
}
VERBENA_ALIAS_64(fcntl);

// libibverbs tries an ioctl on the device, and writes its commands instead only after ENOTTY. That
// is what Linux answers, but qemu-user answers ENOSYS to any ioctl that it does not know.
VERBENA_INTERPOSE int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const int result = next_ioctl(fd, request, argument);
  return result < 0 && errno == ENOSYS && request == RDMA_VERBS_IOCTL ? refuse(ENOTTY) : result;
}

VERBENA_INTERPOSE int close_range(unsigned first, unsigned last, int flags) noexcept {
  if ((flags & ~CLOSE_RANGE_UNSHARE) != 0 || first > last)
    return real_close_range(first, last, flags);
  // This call closes nothing. It only unshares the descriptor table.
  if (flags != 0 && real_close_range(~0U, ~0U, flags) != 0) return -1;
  first = close_between_private(first, last);
  return first > last ? 0 : real_close_range(first, last, flags);
}

VERBENA_INTERPOSE void closefrom(int first) noexcept {
  const unsigned rest = close_between_private(std::max(first, 0), ~0U);
  if (real_close_range(rest, ~0U, 0) != 0) close_listed(rest);
}

// Programs that are built for older systems call close_range through syscall().
VERBENA_INTERPOSE long syscall(long number, ...) noexcept {
  std::array<long, 6> words{};
  va_list rest;
  va_start(rest, number);
  for (long& word : words) word = va_arg(rest, long);
  va_end(rest);
  const auto [a, b, c, d, e, f] = words;
  if (number == SYS_close_range)
    return close_range(static_cast<unsigned>(a), static_cast<unsigned>(b), static_cast<int>(c));
  if (number != SYS_close) return next_syscall(number, a, b, c, d, e, f);
  const os::Uncancellable uncancellable;
  return close(static_cast<int>(a));
}

}  // namespace verbena::shim
