// What the kernel would do with the device's descriptors: run commands and deliver events.

#include <sys/eventfd.h>
#include <unistd.h>

#include <array>

#include "shim/interpose.hpp"

namespace verbena::shim {
namespace {

constinit Next<ssize_t(int, void*, size_t)> next_read{"read"};
constinit Next<ssize_t(int, const void*, size_t)> next_write{"write"};
constinit Next<int(int)> next_close{"close"};

// As many as Linux allows by default. Only the pages that are used take memory.
constinit std::array<std::atomic<Role>, 1 << 20> roles{};
constinit std::atomic<pid_t> owner{0};

bool is_in_table(int fd) { return static_cast<unsigned>(fd) < roles.size(); }

// A child has our table but not our engine, and after vfork it even shares the table.
Role role_of(int fd) {
  const Role role = is_in_table(fd) ? roles[fd].load() : Role::none;
  return role != Role::none && getpid() == owner ? role : Role::none;
}

bool claim(int fd, Role role) {
  if (!is_in_table(fd)) return false;
  owner = getpid();
  roles[fd] = role;
  return true;
}

// The real read does the waiting, so O_NONBLOCK, signals and cancellation all behave as usual.
ssize_t read_event(int fd, void* event, size_t size) {
  for (;;) {
    eventfd_t ready = 0;
    if (next_read(fd, &ready, sizeof ready) < 0) return -1;
    if (const ssize_t result = hooks.load()->take_event(fd, event, size)) return result;
  }
}

// Signal handlers call these, and must not be the first to look them up.
[[gnu::constructor]] void look_up_early() {
  next_read.get();
  next_write.get();
  next_close.get();
}

}  // namespace

Claim verbena_shim_attach(const Hooks* provider) {
  hooks = provider;
  return claim;
}

VERBENA_INTERPOSE ssize_t read(int fd, void* buffer, size_t size) {
  return role_of(fd) == Role::events ? read_event(fd, buffer, size) : next_read(fd, buffer, size);
}

VERBENA_INTERPOSE ssize_t write(int fd, const void* buffer, size_t size) {
  return role_of(fd) == Role::device ? hooks.load()->run_command(buffer, size)
                                     : next_write(fd, buffer, size);
}

VERBENA_INTERPOSE int close(int fd) {
  if (role_of(fd) != Role::none) {
    roles[fd] = Role::none;
    hooks.load()->on_close(fd);
  }
  return next_close(fd);
}

}  // namespace verbena::shim
