#pragma once

#include <dirent.h>
#include <sched.h>
#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>

#include "shim/range_filter.hpp"

// The shim stands where the kernel would, but knows nothing of RDMA. When a program first looks for
// a device it loads the provider, which attaches these hooks and is handed the calls that concern
// the device.

namespace verbena::shim {

enum class Role : std::uint8_t {
  none,
  device,     // It takes commands.
  events,     // An eventfd that is readable while there are events to read.
  channel,    // The same, for completion events.
  cm,         // The same, but it takes commands, and one of them reads the events.
  epoll,      // The program's own epoll set, to which it has added a channel.
  folder,     // It stands for a folder that only the provider knows.
  attribute,  // An ordinary file that stands for one in sysfs.
};

// A call that is about to unmap, replace or protect whole pages.
struct MappingChange {
  enum class Outcome : std::uint8_t { done, not_done, unknown };
  static constexpr int unmapped = -1;

  const char* cause = nullptr;
  Span pages;
  int protection = unmapped;

  // These are the provider's.
  MappingChange* next = nullptr;
  std::uint64_t time = 0;
};

// How closely `free` and `realloc` are watched.
enum class HeapWatch : std::uint8_t {
  off,
  registered,  // For blocks that are in `Services::registered`.
  freed,       // Also for trimming, since some such block has been freed.
};

// What `Hooks::open` says of a path that the kernel should be asked about.
inline constexpr int not_ours = -2;

// What a call that waits for a channel is to do next, as the provider's EventWaiter has it.
struct WaitStep {
  enum class Kind : std::uint8_t { look, watch, sleep };

  Kind kind = Kind::sleep;
  std::array<int, 2> doorbells{};
};

struct Hooks {
  // These fail as a system call does, with -1 and errno.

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
  void (*duplicate)(int original, int copy);

  // A call that has asked for a step must say when it ends.
  WaitStep (*next_wait_step)(bool is_read);
  void (*end_wait)();

  // The lowest descriptor in this range that the program must leave alone, or -1.
  int (*first_private)(unsigned first, unsigned last);

  // The rest may be called from within an allocator.

  // False if `after_change` is not to be called.
  bool (*before_change)(MappingChange& change);
  void (*after_change)(MappingChange& change, MappingChange::Outcome outcome);
  // Before a block is freed that stays mapped for now.
  void (*before_free)(Span block);
  // The allocator has given some of these addresses back to the kernel.
  void (*after_trim)(Span addresses);

  // The main thread is ending, and the process goes on.
  void (*on_main_exit)();
};

struct Services {
  // Has the calls on `fd` sent to the hooks until it is closed. False if the number is too high.
  bool (*claim)(int fd, Role role);
  // For a forked child, whose calls must not disturb the events or the MRs of its parent.
  void (*on_fork)();

  void (*watch_mappings)();
  void (*watch_heap)(HeapWatch watch);
  RangeFilter& registered;

  const cpu_set_t& first_cores;  // The affinity that the process started with.
  bool (*has_main_exited)();
  // As getenv, but a program that has cleared its environment keeps what it was started with.
  char* (*setting)(const char* name);
};

extern "C" [[gnu::visibility("default")]] const Services* verbena_shim_attach(const Hooks* hooks);

}  // namespace verbena::shim
