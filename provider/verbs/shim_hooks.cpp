#include "verbs/shim_hooks.hpp"

#include <fcntl.h>

#include "check/checker.hpp"
#include "process/boundary.hpp"
#include "process/process.hpp"
#include "rdma_cm/event_channel.hpp"
#include "sysfs/tree.hpp"
#include "verbs/channel.hpp"

namespace verbena::provider {
namespace {

int on_open(int folder, const char* relative_path, int flags) {
  int refusal_code = 0;
  const int result = or_minus_one([&] {
    const auto path = absolute_path(folder, relative_path);
    if (path == "/dev/infiniband/rdma_cm" && !(flags & O_PATH))
      return rdma_cm::EventChannel::open().release();
    try {
      std::optional<os::Fd> fd = open_in_tree(path, flags);
      return fd ? fd->release() : shim::not_ours;
    } catch (const Refusal& refusal) {  // Programs try many paths, which is not worth a line.
      refusal_code = refusal.code();
      return -1;
    }
  });
  if (refusal_code != 0) errno = refusal_code;
  return result;
}

ssize_t on_read(int fd, void* event, std::size_t size) {
  return or_minus_one([&]() -> ssize_t {
    return Process::get().find(fd)->read({static_cast<std::byte*>(event), size});
  });
}

ssize_t on_device_write(const void* command, std::size_t size) {
  return or_minus_one([&]() -> ssize_t {
    return run_device_command({static_cast<const std::byte*>(command), size});
  });
}

ssize_t on_write(int fd, const void* command, std::size_t size) {
  return or_minus_one(
      [&]() -> ssize_t {
        return Process::get().find(fd)->write({static_cast<const std::byte*>(command), size});
      },
      "rdma_cm");
}

dirent* on_readdir(int fd) {
  return or_null([&] { return Process::get().find(fd)->next_entry(); });
}

int on_close(int fd) {
  return or_errno([&] { Process::get().on_close(fd); });
}

int on_unmap(const void* start, std::size_t length) {
  return or_errno([&] {
    check::Checker::get().on_unmap({reinterpret_cast<std::uintptr_t>(start), length});
  });
}

}  // namespace

const shim::Hooks shim_hooks{on_open,    on_device_write, on_read, on_write,
                             on_readdir, on_close,        on_unmap};

}  // namespace verbena::provider
