#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

// The shim stands where the kernel would, but knows nothing of RDMA and loads nothing. Once
// libibverbs has loaded the provider, the provider attaches these hooks, and the shim hands it the
// calls that concern the device.

namespace verbena::shim {

// Each fails as a system call does, with -1 and errno.
struct Hooks {
  // `name` is a path below the device's sysfs folder. ENOENT leaves it to the fixed files.
  int (*open_attribute)(const char* name);
  // A write to a `device` descriptor.
  ssize_t (*run_command)(const void* command, std::size_t size);
  // Called once an `events` descriptor has been readable. 0 if the event is gone.
  ssize_t (*take_event)(int fd, void* event, std::size_t size);
  void (*on_close)(int fd);
};

enum class Role : std::uint8_t { none, device, events };

// Has the calls on `fd` sent to the hooks until it is closed. False if the number is too high.
using Claim = bool (*)(int fd, Role role);

extern "C" [[gnu::visibility("default")]] Claim verbena_shim_attach(const Hooks* hooks);

}  // namespace verbena::shim
