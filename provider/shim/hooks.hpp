#pragma once

#include <dirent.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>

// The shim stands where the kernel would, but knows nothing of RDMA. When a program first looks for
// a device it loads the provider, which attaches these hooks and is handed the calls that concern
// the device.

namespace verbena::shim {

enum class Role : std::uint8_t {
  none,
  device,  // It takes commands.
  events,  // An eventfd that is readable while there are events to read.
  cm,      // The same, but it takes commands, and one of them reads the events.
  folder,  // It stands for a folder that only the provider knows.
};

// What `Hooks::open` says of a path that the kernel should be asked about.
inline constexpr int not_ours = -2;

// Each fails as a system call does, with -1 and errno.
struct Hooks {
  // `folder` matters only for a relative path, and is then one of ours.
  int (*open)(int folder, const char* path, int flags);
  // A write to a `device` descriptor.
  ssize_t (*run_command)(const void* command, std::size_t size);
  // Both return 0 if there is no event now. The shim then waits, and calls again.
  ssize_t (*read)(int fd, void* event, std::size_t size);
  ssize_t (*write)(int fd, const void* command, std::size_t size);
  // Null at the end.
  dirent* (*next_entry)(int fd);
  int (*close)(int fd);  // It leaves the descriptor itself to the shim.
  // Before a munmap, once it has been asked for.
  int (*on_unmap)(const void* start, std::size_t length);
};

struct Services {
  // Has the calls on `fd` sent to the hooks until it is closed. False if the number is too high.
  bool (*claim)(int fd, Role role);
  // For a forked child, whose calls must not disturb the events of its parent.
  void (*on_fork)();
  void (*watch_unmapping)();
};

extern "C" [[gnu::visibility("default")]] const Services* verbena_shim_attach(const Hooks* hooks);

}  // namespace verbena::shim
