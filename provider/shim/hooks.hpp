#pragma once

#include <dirent.h>
#include <fts.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "shim/range_filter.hpp"

// The interface between the shim and the provider. The shim takes the kernel's place, but knows
// nothing about RDMA. When a program first looks for a device, the shim loads the provider. The
// provider attaches its Hooks, through which it receives the calls that concern the device.

namespace verbena::shim {

// How the shim treats a file descriptor.
enum class Role : std::uint8_t {
  none,
  device,     // The uverbs device, to which libibverbs writes commands.
  events,     // An eventfd that is readable while async events are queued.
  channel,    // Like `events`, for a completion channel.
  cm,         // Like `events`, for rdma_cm. Commands are written to it; one fetches an event.
  epoll,      // An epoll set of the program's that contains a completion channel.
  folder,     // A folder that the provider is listing.
  attribute,  // The stand-in for a sysfs attribute.
  netlink,    // A Unix socket that acts as a NETLINK_RDMA socket.
};

// Describes a call that is about to unmap, replace or change the protection of whole pages.
struct MappingChange {
  enum class Outcome : std::uint8_t { done, not_done, unknown };
  static constexpr int unmapped = -1;

  const char* cause = nullptr;
  Span pages;
  int protection = unmapped;

  // Only the provider uses these two fields.
  MappingChange* next = nullptr;
  std::uint64_t time = 0;
};

// How closely `free` and `realloc` are watched.
enum class HeapWatch : std::uint8_t {
  off,
  registered,  // Report the freeing of blocks that overlap `Services::registered`.
  freed,       // Also report heap trimming, because a registered block has been freed.
};

// Enough for any path in /sys, and small enough for the stack of any thread.
using PathBuffer = std::array<char, 512>;

// Where a path leads that passes through our folders.
struct Place {
  PathBuffer path;  // Absolute, and without links.
  bool is_real;  // If set, the call goes to the kernel with `path`, and the rest is not filled in.
  struct stat status;
  PathBuffer target;  // Of a link.
};

using WalkOrder = int (*)(const FTSENT**, const FTSENT**);
// Two flags of our own beside those of fts_open. The first marks a walk as the provider's. With the
// second, a folder that links lead to again is reported as a cycle.
inline constexpr int walk_is_ours = 1 << 30;
inline constexpr int walk_each_once = 1 << 29;

// The next step of a call that waits for a completion channel. See EventWaiter::Step.
struct WaitStep {
  enum class Kind : std::uint8_t { look, watch, sleep };

  Kind kind = Kind::sleep;
  std::array<int, 2> doorbells{};
};

// The provider's functions that the shim calls.
struct Hooks {
  // Those that return a number or a pointer fail as a system call does, with -1 or null, and errno.

  // Takes an absolute path. `follows` says whether to follow a link at its end.
  int (*look_up)(const char* path, bool follows, Place& place);
  // These two take the path of a Place. `refresh` gives an open attribute its current text.
  int (*open)(const char* path, int flags);
  void (*refresh)(int fd, const char* path);

  // These implement readdir, telldir and seekdir.
  dirent* (*next_entry)(int fd);
  long (*tell_folder)(int fd);
  void (*seek_folder)(int fd, long position);
  // These implement fts_open, fts_read or fts_children, and fts_close.
  FTS* (*open_walk)(char* const* paths, int options, WalkOrder order);
  FTSENT* (*step_walk)(FTS* walk, bool lists_children);
  void (*close_walk)(FTS* walk);

  int (*open_netlink)(int type);
  // Called after each send and receive on such a socket.
  void (*serve_netlink)(int fd);

  // Handles a write to a descriptor with Role::device.
  ssize_t (*run_command)(const void* command, std::size_t size);
  // Both return 0 if they need an event and none is queued. The shim then waits and calls again.
  ssize_t (*read)(int fd, void* event, std::size_t size);
  ssize_t (*write)(int fd, const void* command, std::size_t size);
  int (*close)(int fd);  // Drops the provider's state; the shim closes `fd` itself.
  void (*duplicate)(int original, int copy);

  // A blocking call that has used `next_wait_step` must call `end_wait` before it returns.
  WaitStep (*next_wait_step)(bool is_read);
  void (*end_wait)();

  // Returns the lowest descriptor in the range that the provider uses privately, or -1. The program
  // must not close or replace such a descriptor.
  int (*first_private)(unsigned first, unsigned last);

  // The next four hooks may be called from inside an allocator.

  // Returns false if `after_change` must not be called for this change.
  bool (*before_change)(MappingChange& change);
  void (*after_change)(MappingChange& change, MappingChange::Outcome outcome);
  // Called before a block is freed that stays mapped for the time being.
  void (*before_free)(Span block);
  // Called after the allocator has returned some of these addresses to the kernel.
  void (*after_trim)(Span addresses);

  // Called when the main thread exits while the process keeps running.
  void (*on_main_exit)();

  // While this is not 0, the shim must set an eventfd again after it has read it. See os::EventFd.
  const std::atomic<unsigned>& blocking_clears;
};

// The shim's functions and data that the provider uses.
struct Services {
  // Forwards calls on `fd` to the hooks until it is closed. Returns false if the descriptor's
  // number is too high.
  bool (*claim)(int fd, Role role);
  // Resets the shim in a forked child, whose calls must not affect its parent's events or MRs.
  void (*on_fork)();

  void (*watch_mappings)();
  void (*watch_heap)(HeapWatch watch);
  RangeFilter& registered;

  const cpu_set_t& first_cores;  // The CPU affinity that the process started with.
  bool (*has_main_exited)();
  // Like getenv, but if the program has cleared its environment, this returns the value that the
  // process started with.
  char* (*setting)(const char* name);
};

extern "C" [[gnu::visibility("default")]] const Services* verbena_shim_attach(const Hooks* hooks);

}  // namespace verbena::shim
